"""Probability and Bayes filters."""
