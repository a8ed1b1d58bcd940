# No hole card: a dealer's natural also takes doubles and splits.
defaults: [blackjack, _self_]
dealer_peek: false
double_on: 9-11
max_split_hands: 2
