"""The recommenders, one to a file, and the registry that finds them by name."""
