# 38-5-1, for learner=tiny_backprop.
_target_: vecgame.models.TinyNetwork
