name: wifi-2.4ghz
evidence: rate measured with a Raspberry Pi 5 at 50 cm; latency assumed
up: 34.5 Mbit/s
down: 34.5 Mbit/s
latency: 5 ms
radio: wifi
is_wifi: true
sources:
  up: &rate >-
    the middle of 29 to 40 Mbit/s, in github.com/fairscope/PlanktoScope, pull request 865; assumed to be the same
    both ways
  down: *rate
  latency: assumed
