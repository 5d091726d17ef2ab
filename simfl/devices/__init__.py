"""What work costs on a board: operator counts, profiles and traces."""
