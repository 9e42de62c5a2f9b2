"""Queries, the one ranker, and its results."""
