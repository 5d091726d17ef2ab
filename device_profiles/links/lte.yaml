name: lte
evidence: means of one drive's traces from 2016; latency assumed
up: 1.91 Mbit/s
down: 4.56 Mbit/s
latency: 35 ms
radio: lte
sources:
  up: mean of ATT-LTE-driving-2016.up, github.com/ravinet/mahimahi
  down: mean of ATT-LTE-driving-2016.down, github.com/ravinet/mahimahi
  latency: assumed
