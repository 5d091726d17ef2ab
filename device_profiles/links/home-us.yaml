name: home-us
evidence: each client draws from M-Lab's percentiles for the United States
up:
  percentiles: {10: 1.3 Mbit/s, 25: 9.6 Mbit/s, 50: 29 Mbit/s, 75: 93 Mbit/s, 90: 302 Mbit/s}
down:
  percentiles: {10: 9.1 Mbit/s, 25: 38.9 Mbit/s, 50: 121 Mbit/s, 75: 322 Mbit/s, 90: 534 Mbit/s}
latency:
  percentiles: {10: 1.35 ms, 25: 3.7 ms, 50: 7.5 ms, 75: 14 ms, 90: 23 ms}
sources:
  up: &mlab M-Lab, October 2025, through github.com/m-lab/iqb (Apache-2.0); fixed and mobile lines together
  down: *mlab
  latency: half of the round trips in the same data
