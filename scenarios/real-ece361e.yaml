# A real fleet: a five-layer CNN on a Pi 3B+ that is reached by SSH (times only; its data is noise)
# The fleet is that of github.com/CashelF/edge-project. Accuracies here mean nothing.
# Its second client, an Odroid MC1, has no profile and is left out. It was never the slower of the two.
data: stand_ins.py:ece361e_noise
model: stand_ins.py:conv5_small
train: {epochs: 1, batch_size: 8, lr: 0.01, momentum: 0.9, weight_decay: 0.0001}
fleet:
  - name: pi3
    device: {name: raspberry-pi-3b-plus, software: torch-1}  # Assumed: its version of PyTorch is not known.
    loading: transforms
    # Zipping, an SSH handshake and scp are mostly fixed costs. Both ways together, they took 2.7 s in the median.
    link: {latency: 1.35 s}
algorithms: [fedavg]
stop: {versions: 30}
