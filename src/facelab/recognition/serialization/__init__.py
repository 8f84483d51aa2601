"""The recognizer file format."""
