"""Kernel classifiers and their hyperparameter searches."""
