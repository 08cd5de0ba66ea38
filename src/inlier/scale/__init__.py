"""Many fits at once, and fits larger than memory."""
