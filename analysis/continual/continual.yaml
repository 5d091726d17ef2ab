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
  - heads-alone
  - small-alone
  - {name: fedavg, freezing: lora, label: FedAvg LoRA}
  - {name: local, freezing: lora, objective: task-heads, label: Local LoRA}
  - {name: fed-lscl, score_sharing: false}
baseline: fed-lscl
seeds: [0, 1, 2, 3, 4]
evaluate: {uploads: 20}
stop: {time: 24 h}
tune:
  trials: 12
  seeds: [100, 101]
  space:
    train.lr: {log: [0.0003, 0.02]}
    algorithms.FedAvg LoRA.freezing.alpha: {log: [0.5, 32.0]}
    algorithms.Local LoRA.freezing.alpha: {log: [0.5, 32.0]}
    algorithms.fed-lscl.alpha: {log: [0.0005, 0.05]}
    algorithms.fed-lscl.lambda_w: {log: [0.1, 10.0]}
