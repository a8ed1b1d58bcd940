# @package _global_
# Jobs side by side on this machine. Joblib gives each an equal share of the cores.
defaults:
  - override /hydra/launcher: joblib

hydra:
  launcher:
    n_jobs: -1 # one job a core
    backend: loky
