# @package _global_
# A network that nears the equilibrium of flop hold'em, in about ten minutes on a CPU.
defaults:
  - override /game: flop_holdem
  - override /learner: mirror_flop

games: 4e7
