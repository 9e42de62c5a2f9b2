"""Runs the SGD kernel: blocks, their schedule, epochs, checkpoints and clusters."""
