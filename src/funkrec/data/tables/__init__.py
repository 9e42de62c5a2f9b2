"""Turns a table's columns, from a file or a frame, into events."""
