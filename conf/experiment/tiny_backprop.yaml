# @package _global_
defaults:
  - override /game: blackjack_instant21
  - override /model: tiny
  - override /learner: tiny_backprop
