name: wifi-2.4ghz
evidence: one station at 50 cm; assumed to be what several get in all
rate: 34.5 Mbit/s
sources:
  rate: >-
    the middle of 29 to 40 Mbit/s, for a Raspberry Pi 5 in github.com/fairscope/PlanktoScope, pull request 865;
    assumed to be what several stations get in all
