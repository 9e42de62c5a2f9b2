"""The lists of `Hybrid`: its signals, and their weights as learnt from held-out events."""
