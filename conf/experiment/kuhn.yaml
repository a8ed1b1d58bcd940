# @package _global_
# A network that comes close to the equilibrium of Kuhn poker.
defaults:
  - override /game: kuhn
  - override /learner: mirror_kuhn

games: 1e7
