"""The fitting calls and their results."""
