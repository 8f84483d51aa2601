"""The pipeline from training images to a model, and the recognizer that users keep."""
