_target_: vecgame.TwentyOne
players: 4 # 2 to 6; the exact solver covers up to 4
decks: 1 # 0 is the infinite deck
payoff: share # share: winners split 1; win: 1 each; rank: 10, 7, 4, 0
