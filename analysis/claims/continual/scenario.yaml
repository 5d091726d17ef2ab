# Fed-LSCL against its baselines and ablations, on 30 of the 40 classes of the CIFAR-100 subset.
# The script gives each method three tuning trials on another seed.
data: {path: cifar100-subset.npz}  # Give the file with --data.
tasks: {count: 3, private_classes: 6, shared_classes: 6, rounds: 5}
model: {name: hf:facebook/dinov2-small, image_size: 56}
train: {optimizer: adam, lr: 1e-3, batch_size: 16}
fleet:  # Their encoders are lenet5, resnet8, mobilenet-small and lenet5, in that order.
  - {device: raspberry-pi-4, link: wifi}
  - {device: jetson-orin-nano, link: wifi}
  - {device: jetson-nano, link: wifi}
  - {device: raspberry-pi-5, link: wifi}
algorithms:
  - heads-alone
  - small-alone
  - {name: fedavg, freezing: lora, label: FedAvg LoRA}
  - {name: local, freezing: lora, objective: task-heads, label: local LoRA}
  - fed-lscl
  - {name: fed-lscl-async, score_sharing: false, label: on arrival}
  - {name: fed-lscl, sharing: none, label: no O2D}
  - {name: fed-lscl, sharing: average, label: averaging}
  - {name: fed-lscl, lambda_e: 0, score_sharing: false, label: no E term}
  - {name: fed-lscl, lambda_w: 0, score_sharing: false, label: no W term}
  - {name: fed-lscl, lambda: 0.1, label: lambda 0.1}
  - {name: fed-lscl, lambda: 100, label: lambda 100}
seeds: [0, 1, 2]
evaluate: {uploads: 20}
stop: {time: 24 h}
