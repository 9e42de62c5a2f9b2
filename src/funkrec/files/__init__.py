"""Reads the files that users bring: ratings, catalogues, histories and lists."""
