"""One file per model or family."""
