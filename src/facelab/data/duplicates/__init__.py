"""Detection of duplicate and near-duplicate images."""
