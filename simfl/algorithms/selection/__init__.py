"""Selectors that learn from past jobs."""
