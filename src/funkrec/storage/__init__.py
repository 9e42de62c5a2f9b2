"""What funkrec writes and opens again: model files, stores and checkpoints."""
