"""Image decoding, geometry, face detection and alignment."""
