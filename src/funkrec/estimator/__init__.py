"""What every model inherits: options, ids, lists and saving."""
