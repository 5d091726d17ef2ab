"""Scenario files: their syntax, units and schema."""
