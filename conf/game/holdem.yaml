_target_: vecgame.Holdem
players: 6 # 2 to 6
stack: 1000 # chips that every seat starts each hand with, 20 to 5000; the blinds are 5 and 10
shows_betting: false # add the moves of every street to the observation, as networks need
