# @package _global_
defaults:
  - override /game: twenty_one
  - override /model: original
  - override /learner: original_league

game:
  payoff: win
