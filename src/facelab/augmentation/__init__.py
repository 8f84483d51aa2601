"""Synthetic training images: geometric augmentation, donors, and samples of a generator."""
