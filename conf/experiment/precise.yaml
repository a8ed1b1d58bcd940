# @package _global_
# Four-player 21 to a NashConv below 0.00001. It takes seconds on a large GPU.
defaults:
  - override /game: twenty_one
  - override /model: mlp
  - override /learner: selfplay

games: 1.5e8
game:
  decks: 0
model:
  hidden: [128, 128, 128]
learner:
  lr: 5e-3
  batch: 32768
  redraws: 128
  focus: 0.01
  win_weight: 0.15
