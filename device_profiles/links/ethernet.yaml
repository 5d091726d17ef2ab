name: ethernet
evidence: rate measured on a Raspberry Pi 4; latency assumed
up: 939 Mbit/s
down: 939 Mbit/s
latency: 0.5 ms
sources:
  up: Raspberry Pi 4B, github.com/geerlingguy/sbc-reviews; assumed to be the same both ways
  down: Raspberry Pi 4B, github.com/geerlingguy/sbc-reviews; assumed to be the same both ways
  latency: assumed
