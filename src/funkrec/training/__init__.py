"""Runs the SGD kernel and the Gibbs sampler: schedule, epochs, checkpoints and runners."""
