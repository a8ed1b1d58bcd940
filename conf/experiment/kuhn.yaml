# @package _global_
# A network that comes close to the equilibrium of Kuhn poker.
defaults:
  - override /game: kuhn
  - override /learner: mirror

games: 3e7
learner:
  final_barrier: 0.001
