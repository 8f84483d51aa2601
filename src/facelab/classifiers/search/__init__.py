"""Cross-validated grid searches."""
