# A real fleet: LeNet on three Jetson Nanos under NVFLARE (times only; its data is noise)
# The fleet is that of github.com/gigwegbe/nvflare-on-jetson (MIT). Accuracies here mean nothing.
# Each real client also tests its model after every epoch, which simfl does not charge.
data: stand_ins.py:nvflare_noise
model: stand_ins.py:lenet
# Each real client passes 5 times over all 50,000 images. 15 passes over a third are the same 7,815 steps.
train: {epochs: 15, batch_size: 32, lr: 0.01, momentum: 0.9}  # The learning rate is assumed, and changes no time.
fleet:
  - name: nano
    count: 3
    device: {name: jetson-nano, software: torch-1}
    loading: transforms
    link: ethernet  # Assumed: the link is not known.
algorithms: [fedavg]
stop: {versions: 5}
