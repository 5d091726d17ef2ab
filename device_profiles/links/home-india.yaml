name: home-india
evidence: each client draws from M-Lab's percentiles for India; latency assumed
up:
  percentiles: {10: 0.08 Mbit/s, 25: 0.63 Mbit/s, 50: 9 Mbit/s, 75: 32.5 Mbit/s, 90: 80 Mbit/s}
down:
  percentiles: {10: 1.9 Mbit/s, 25: 8.5 Mbit/s, 50: 29.9 Mbit/s, 75: 89 Mbit/s, 90: 197 Mbit/s}
latency:
  percentiles: {10: 1.35 ms, 25: 3.7 ms, 50: 7.5 ms, 75: 14 ms, 90: 23 ms}
sources:
  up: &mlab M-Lab, October 2025, through github.com/m-lab/iqb (Apache-2.0); fixed and mobile lines together
  down: *mlab
  latency: assumed to be that of home-us
