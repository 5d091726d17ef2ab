# A real fleet: LeNet on four Pis that share one Wi-Fi network (times only; its data is noise)
# The fleet is that of github.com/sco-edge/E2FL (MIT), under Flower. Accuracies here mean nothing.
data: stand_ins.py:e2fl_noise
model: stand_ins.py:lenet
train: {epochs: 3, batch_size: 16, lr: 0.01, momentum: 0.9}  # The learning rate is assumed, and changes no time.
networks:
  lab: {rate: 16 Mbit/s}  # What this network moved in all, in transfers of larger models.
fleet:
  - name: pi3
    count: 2
    device: {name: raspberry-pi-3b-plus, software: torch-1}
    loading: decode
    link: {preset: wifi, network: lab}
  - name: pi4
    device: {name: raspberry-pi-4, software: torch-1}
    loading: decode
    link: {preset: wifi, network: lab}
  - name: pi5
    device: {name: raspberry-pi-5, software: torch-1}
    loading: decode
    link: {preset: wifi, network: lab}
algorithms: [fedavg]
stop: {versions: 2}
