kind: low_resolution
