# Gymnasium's Blackjack-v1. As there, `natural` has no effect while `sab` is true.
defaults: [blackjack, _self_]
decks: 0
double_on: none
max_split_hands: 1
dealer_peek: false
naturals: gymnasium
