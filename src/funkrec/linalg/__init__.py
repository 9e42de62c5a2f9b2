"""Sparse rows, the SVD, least squares and similarities."""
