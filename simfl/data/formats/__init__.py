"""Readers of the files that people bring. Each gives `Labelled` samples."""
