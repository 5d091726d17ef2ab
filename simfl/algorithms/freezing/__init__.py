"""Freezers: which layers train and travel. docs/algorithms/freezing.md has the rules."""
