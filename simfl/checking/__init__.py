"""Holding a scenario against the jobs of a real fleet, and correcting it to them."""
