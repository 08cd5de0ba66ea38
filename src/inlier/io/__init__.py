"""Files, from and to plain arrays."""
