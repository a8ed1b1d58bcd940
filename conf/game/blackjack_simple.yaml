# Stand, hit or double, and a natural is a plain 21.
defaults: [blackjack, _self_]
max_split_hands: 1
dealer_peek: false
naturals: none
