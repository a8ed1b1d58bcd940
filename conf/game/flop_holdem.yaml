_target_: vecgame.FlopHoldem
ranks: 13 # of the deck, from the deuces up; 2 to 13
shows_strength: true # whether a seat is told how strong its hand is on this flop
