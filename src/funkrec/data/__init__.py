"""Ids, events, ratings, catalogues and splits."""
