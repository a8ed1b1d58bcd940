# @package _global_
# Learns bets, insurance and play from the unseen cards.
defaults:
  - override /game: blackjack_shoe
  - override /learner: counting
