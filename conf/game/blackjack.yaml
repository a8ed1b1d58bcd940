_target_: vecgame.Blackjack
decks: 6 # 0 to 8; 0 is the infinite deck
hit_soft17: false
double_on: any # any, 9-11, 10-11 or none
double_after_split: true
max_split_hands: 4 # 1 to 8; 1 forbids splitting
resplit_aces: false
hit_split_aces: false
late_surrender: false
dealer_peek: true
blackjack_payout: 1.5
naturals: casino # casino, none or gymnasium
sab: true # Gymnasium's two options, for naturals=gymnasium only
natural: false
player_21_wins: false
dealer_shows: upcard # upcard or total
cut_card: 0 # 0: a fresh shoe each round; N: reshuffle between rounds once N cards are out
early_surrender: none # before the peek: none, ten (against all but an ace) or any
original_bets_only: false # without a peek, a dealer's natural takes only the first bet
double_split_aces: false
shoe: null # ten counts, from aces to tens, that a new shoe holds instead of whole decks
