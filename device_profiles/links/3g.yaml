name: 3g
evidence: download is the mean of one bus ride's trace; upload and latency assumed
up: 0.75 Mbit/s
down: 2.91 Mbit/s
latency: 100 ms
radio: lte
sources:
  up: assumed, about a quarter of the download rate
  down: >-
    mean of norway_bus_1, Riiser et al. (MMSys 2013), as converted in
    github.com/confiwent/Real-world-bandwidth-traces
  latency: assumed
  radio: assumed to be like LTE's
