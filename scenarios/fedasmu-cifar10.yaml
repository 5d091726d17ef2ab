# FedASMU's full set-up for its CNN on CIFAR-10 (not run)
# The model and the five control rates are the paper's, as a public reproduction transcribes them
# (github.com/minchang-KIm/nvflare-fedasmu-reproduction). The paper's learning rate is near 0.03.
# The epochs, the batch size, the split's alpha and the length are carried over from the scenario fedasmu.
data: {name: cifar10}
partition: {kind: dirichlet, alpha: 0.5, balanced: true}
model: fedasmu-cnn-unpooled
train: {epochs: 5, batch_size: 50, lr: 0.03}
fleet:  # The slowest device takes five times as long as the fastest. The board and the link are our choices.
  - {count: 100, device: raspberry-pi-4, slowdown: {uniform: [1, 5]}, link: home-us}
server: {concurrency: 10, max_staleness: 98}  # The paper's tau of 99 counts a fresh update as 1.
algorithms:
  - name: fedasmu
    trigger_every: 10 s
    lambda_lr: 1e-3
    sigma_lr: 1e-3
    iota_lr: 1e-4
    gamma_lr: 0.1
    upsilon_lr: 1e-3
seeds: [0, 1, 2]
evaluate: {uploads: 50}
stop: {uploads: 5000}
