"""Impostor rejection and threshold calibration."""
