"""Measures models, compares them and tunes them."""
