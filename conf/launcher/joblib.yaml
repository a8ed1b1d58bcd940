# @package _global_
# Jobs side by side on this machine. Each gets an equal share of the cores, and its own GPU.
defaults:
  - override /hydra/launcher: joblib

hydra:
  launcher:
    # One a GPU, or else one a core.
    n_jobs: ${jobs_side_by_side:${device},${learner._target_},${backend}}
    backend: loky
