# 8-16-24-16-3, for learner=original_league.
_target_: vecgame.models.OriginalNetwork
