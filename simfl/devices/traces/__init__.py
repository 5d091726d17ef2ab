"""Values that change over simulated time: bandwidth, compute speed and availability."""
