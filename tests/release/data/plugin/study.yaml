data: {path: shards.npz}
partition: natural
model: released_parts.py:make
train: {epochs: 4, batch_size: 20, lr: 0.1}
fleet:
  - device: {seconds_per_sample: 0.010}
  - device: {seconds_per_sample: 0.017}
  - device: {seconds_per_sample: 0.059}
algorithms:
  - {label: blend, name: released_parts.py:Rounds}
  - {label: add_deltas, name: released_parts.py:Rounds, spelling: add_deltas}
  - {label: mix, name: released_parts.py:Rounds, spelling: mix}
  - {label: operators, name: released_parts.py:Rounds, spelling: operators}
  - {label: each, name: released_parts.py:Rounds, spelling: each}
  - {label: with_statistics_of, name: released_parts.py:Rounds, spelling: with_statistics_of}
  - {label: travels, name: released_parts.py:OwnHeads}
  - {label: personal, name: released_parts.py:OwnModels}
  - {label: objective, name: fedavg, objective: {name: released_parts.py:NearLastModel, strength: 0.3}}
  - {label: frozen for good, name: fedavg, freezing: released_parts.py:FirstLayer}
  - {label: frozen in each job, name: fedavg, freezing: released_parts.py:FirstLayerInEachJob}
  - {label: preset, name: all-four, strength: 0.3}
  - label: merge
    name: released_parts.py:Halfway
    routine: released_parts.py:AskAfterOneStep
    objective: released_parts.py:Slide
  - {label: witness, name: released_parts.py:Witness, objective: released_parts.py:Slide}
stop: {uploads: 3}
