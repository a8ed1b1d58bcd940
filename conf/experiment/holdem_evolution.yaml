# @package _global_
defaults:
  - override /game: holdem
  - override /learner: evolution
