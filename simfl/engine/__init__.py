"""The timeline: who does what, and when, in simulated time."""
