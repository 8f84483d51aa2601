"""Metrics of identification, verification, open-set recognition and generated images, and their intervals."""
