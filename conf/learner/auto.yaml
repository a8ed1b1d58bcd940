# The game's own choice. That is self-play, with these keys, unless a run without opponents learns a
# game with private cards. It then has the preset that the game names, such as mirror_leduc.
defaults: [selfplay, _self_]
