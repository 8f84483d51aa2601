"""Train, test and validation splits."""
