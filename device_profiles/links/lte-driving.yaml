name: lte-driving
evidence: a timeline for each client, with the statistics of one drive in 2016; latency assumed
up:
  markov:
    dwell: 1.9 s
    states: [
      0 Mbit/s, 0.12 Mbit/s, 0.43 Mbit/s, 0.81 Mbit/s, 1.01 Mbit/s, 1.20 Mbit/s, 1.29 Mbit/s, 1.37 Mbit/s,
      1.44 Mbit/s, 1.53 Mbit/s, 1.60 Mbit/s, 1.70 Mbit/s, 1.80 Mbit/s, 1.97 Mbit/s, 2.12 Mbit/s, 2.33 Mbit/s,
      2.71 Mbit/s, 3.46 Mbit/s, 4.11 Mbit/s, 7.19 Mbit/s]
down:
  markov:
    dwell: 2.7 s
    states: [
      0.30 Mbit/s, 0.69 Mbit/s, 1.05 Mbit/s, 1.41 Mbit/s, 1.67 Mbit/s, 2.06 Mbit/s, 2.74 Mbit/s, 3.14 Mbit/s,
      3.36 Mbit/s, 3.57 Mbit/s, 3.79 Mbit/s, 3.97 Mbit/s, 4.19 Mbit/s, 4.85 Mbit/s, 5.44 Mbit/s, 6.33 Mbit/s,
      7.55 Mbit/s, 9.10 Mbit/s, 10.47 Mbit/s, 15.49 Mbit/s]
latency: 35 ms
radio: lte
sources:
  up: &drive >-
    what `python -m analysis.lte` finds in the ATT-LTE-driving-2016 traces (Winstein, Sivaraman and Balakrishnan,
    NSDI 2013; github.com/ravinet/mahimahi)
  down: *drive
  latency: assumed
