# Which parts of Fed-LSCL matter? Each row changes one thing, and keeps the other values of tuned.yaml.
# The main comparison is the final accuracy with the task unknown, with no sharing against with O2D.
# The last row gives FedAvg LoRA the loss that all the other methods have, so that its gap is not put down to sharing.
data: {path: ../cifar100-subset.npz}
tasks: {count: 3, private_classes: 6, shared_classes: 6, rounds: 5}
model: {name: hf:facebook/dinov2-small, image_size: 56}
train: {optimizer: adam, batch_size: 16}
fleet:
  - {device: raspberry-pi-4, link: wifi}
  - {device: jetson-orin-nano, link: wifi}
  - {device: jetson-nano, link: wifi}
  - {device: raspberry-pi-5, link: wifi}
clock: uncertain
algorithms:
  - &tuned {name: fed-lscl, score_sharing: false, lr: 0.00271, alpha: 0.000912, lambda_w: 0.335}
  - {<<: *tuned, label: No sharing, sharing: none}
  - {<<: *tuned, label: Averaging, sharing: average}
  - {<<: *tuned, label: On arrival, name: fed-lscl-async}
  - {<<: *tuned, label: lambda 0.1, lambda: 0.1}
  - {<<: *tuned, label: lambda 100, lambda: 100}
  - {<<: *tuned, label: lambda_e 0, lambda_e: 0}
  - {<<: *tuned, label: lambda_w 0, lambda_w: 0}
  - {<<: *tuned, label: No replay, lambda_e: 0, lambda_w: 0}
  - {name: fedavg, freezing: {name: lora, alpha: 6.52}, objective: task-heads, label: FedAvg LoRA with task heads, lr: 0.00155}
seeds: [0, 1, 2, 3, 4]
evaluate: {uploads: 20}
stop: {time: 24 h}
