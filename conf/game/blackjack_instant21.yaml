# Stand or hit. The player's 21 wins at once, and both of the dealer's cards are face up.
defaults: [blackjack, _self_]
decks: 0
double_on: none
max_split_hands: 1
dealer_peek: false
naturals: none
player_21_wins: true
dealer_shows: total
