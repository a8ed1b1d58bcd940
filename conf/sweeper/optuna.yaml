# @package _global_
# Optuna chooses each run's settings from the grades of the runs before. It needs -m.
defaults:
  - override /hydra/sweeper: optuna
