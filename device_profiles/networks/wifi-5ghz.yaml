name: wifi-5ghz
evidence: one station at 50 cm; assumed to be what several get in all
rate: 244 Mbit/s
sources:
  rate: >-
    the middle of 226 to 262 Mbit/s, for a Raspberry Pi 5 in github.com/fairscope/PlanktoScope, pull request 865;
    assumed to be what several stations get in all
