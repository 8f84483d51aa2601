"""Enrollment of identities in a gallery."""
