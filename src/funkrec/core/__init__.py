"""Errors, checks, threads and progress."""
