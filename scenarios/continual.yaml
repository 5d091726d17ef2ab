# Fed-LSCL against FedAvg with LoRA and against heads alone, on streams of tasks (downloads an 88 MB model)
data: {name: fashion-mnist-small}
tasks: {count: 3, private_classes: 2, shared_classes: 4, rounds: 3, samples_per_class: 48, test_samples_per_class: 40}
model: {name: hf:facebook/dinov2-small, image_size: 56}
train: {optimizer: adam, lr: 1e-3, batch_size: 16}
networks: {lab: wifi-5ghz}  # One access point, which all the boards share.
fleet:
  - {device: raspberry-pi-5, link: {preset: wifi, network: lab}}
  - {device: jetson-orin-nano, link: {preset: wifi, network: lab}}
  - {device: jetson-nano, link: {preset: wifi, network: lab}}
algorithms:
  - {name: fedavg, freezing: lora, label: fedavg with lora}
  - heads-alone
  - fed-lscl
evaluate: {uploads: 3}
stop: {time: 1 h}  # Only a limit: a run ends when every client has finished its tasks.
