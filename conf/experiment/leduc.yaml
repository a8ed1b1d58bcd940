# @package _global_
# A network that comes close to the equilibrium of Leduc poker.
defaults:
  - override /game: leduc
  - override /learner: mirror_leduc

games: 3e7
