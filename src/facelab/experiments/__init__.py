"""Experiments, from typed configs to typed results. They write no result files and know no Hydra."""
