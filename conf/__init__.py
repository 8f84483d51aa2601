"""The Hydra configs, importable as `pkg://facelab.conf`."""
