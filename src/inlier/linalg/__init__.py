"""Small compiled numerics that know nothing of models."""
