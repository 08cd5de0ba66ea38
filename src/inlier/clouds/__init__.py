"""Point cloud applications."""
