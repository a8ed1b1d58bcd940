# Blackjack with bets from 1 to 12, insurance, and the unseen cards in the observation.
defaults: [blackjack, _self_]
_target_: vecgame.BlackjackShoe
cut_card: 234
