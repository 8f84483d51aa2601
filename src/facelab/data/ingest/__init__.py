"""Discovery and scanning of image files."""
