"""Alignment, panoramas and measurements from images."""
