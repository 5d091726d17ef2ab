name: wifi-crowded
evidence: measured in one laboratory, whose server was on the same Wi-Fi
rate: 16 Mbit/s
sources:
  rate: what one, three or four Raspberry Pis moved in all, in the logs of github.com/sco-edge/E2FL (MIT)
