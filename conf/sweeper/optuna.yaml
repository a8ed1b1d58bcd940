# @package _global_
# Optuna chooses each run's settings from the grades of the runs before. It needs -m.
defaults:
  - override /hydra/sweeper: optuna

hydra:
  sweeper:
    direction: minimize # maximize for a game that is ranked by its reward against a baseline
    n_trials: 12
    n_jobs: 1
    sampler:
      seed: 0
      n_startup_trials: 4 # random ones, before it starts to choose
