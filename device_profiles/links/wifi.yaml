name: wifi
evidence: rate measured on a Raspberry Pi 4; latency assumed
up: 108 Mbit/s
down: 108 Mbit/s
latency: 5 ms
radio: wifi
is_wifi: true
sources:
  up: Raspberry Pi 4B, github.com/geerlingguy/sbc-reviews; assumed to be the same both ways
  down: Raspberry Pi 4B, github.com/geerlingguy/sbc-reviews; assumed to be the same both ways
  latency: assumed
