# @package _global_
# A network that comes close to the equilibrium of Kuhn poker.
defaults:
  - override /game: kuhn
  - override /learner: mirror

games: 1e7
learner:
  lr: 3e-3
  barrier: 0.01
  final_barrier: 0.0005
