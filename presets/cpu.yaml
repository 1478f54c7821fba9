# Real images on a laptop: subsets, small networks and three seeds.
# docs/configuration.md lists all keys. A key that is left out has the paper's value.
name: cpu
studies: [sanity, initialisation, spectrum, capacity]
seeds: 3
train_rows: 10000

network:
  depth: 8

training:
  epochs: 10

# All 11 representations, with the same rows, widths and steps.
capacity:
  datasets: [dsprites]
  rows: 20000
  settings:
    conv_supervised: {steps: 750, batch_size: 64, learning_rate: 0.002, rounds: 6}
    resnet18_supervised: {steps: 1000, batch_size: 32, rounds: 6}
    vae: {steps: 1000, batch_size: 32, learning_rate: 0.002}
    beta_vae: {steps: 1000, batch_size: 32, learning_rate: 0.002}
  accuracy: [least_squares]
  symmetric: [mlp, least_squares]
  probes:
    steps: 5000
    width_multipliers: [2, 4, 8, 16, 32, 64]
    trace_steps: 30000
    trees: 10
    depths: [10]
    forest_rows: 2000
    data_rows: 2000
