# The paper's scale, for GPUs. These values are also the defaults: see docs/configuration.md.
name: paper
studies: [sanity, initialisation, spectrum, robustness, capacity]
seeds: 10

network:
  depth: 32

training:
  epochs: 200
  batch_size: 128
  learning_rate: 0.1
  momentum: 0.9
  weight_decay: 0.0005
  lr_milestones: [0.5, 0.75]
  lr_decay: 0.1
  flip: true
  crop_padding: 4
  precision: float32 # or bfloat16, which is faster on a recent GPU with compile: cuda_graphs

capacity:
  datasets: [dsprites, mpi3d_real]
