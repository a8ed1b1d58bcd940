# @package _global_
# Optuna chooses each run's settings from the grades of the runs before. It needs -m.
defaults:
  - override /hydra/sweeper: optuna

hydra:
  sweeper:
    direction: minimize # unless you type it, the metric that ranks the jobs decides
    study_name: ${hydra.sweep.dir} # by which a resumed sweep finds its study in a `storage`
    n_trials: 12
    n_jobs: 1 # trials in a round; unless you type it, one for each worker, or 4 on a GPU
    sampler:
      seed: 0
      n_startup_trials: 4 # random ones, before it starts to choose
