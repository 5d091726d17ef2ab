# Does Fed-LSCL beat its baselines, on 30 of the 40 classes of the CIFAR-100 subset?
# The main comparisons are its final accuracy with the task unknown, less that of each of the four baselines.
data: {path: ../cifar100-subset.npz}
tasks: {count: 3, private_classes: 6, shared_classes: 6, rounds: 5}
model: {name: hf:facebook/dinov2-small, image_size: 56}
train: {optimizer: adam, batch_size: 16}
fleet:  # Their encoders are lenet5, resnet8, mobilenet-small and lenet5, in that order.
  - {device: raspberry-pi-4, link: wifi}
  - {device: jetson-orin-nano, link: wifi}
  - {device: jetson-nano, link: wifi}
  - {device: raspberry-pi-5, link: wifi}
clock: uncertain
algorithms:
  - {name: heads-alone, lr: 0.00155}
  - {name: small-alone, lr: 0.000492}
  - {name: fedavg, freezing: {name: lora, alpha: 6.52}, label: FedAvg LoRA, lr: 0.00155}
  - {name: local, freezing: {name: lora, alpha: 0.623}, objective: task-heads, label: Local LoRA, lr: 0.00271}
  - {name: fed-lscl, score_sharing: false, lr: 0.00271, alpha: 0.000912, lambda_w: 0.335}
baseline: fed-lscl
seeds: [0, 1, 2, 3, 4]
evaluate: {uploads: 20}
stop: {time: 24 h}
# Tuned by simfl tune: 12 trials for each algorithm, on the seeds [100, 101].
