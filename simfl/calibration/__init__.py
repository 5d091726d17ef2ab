"""Making device profiles from timings: published ones, or those of this machine."""
