"""Datasets of labeled faces: sources, ingestion, duplicate detection and splits."""
