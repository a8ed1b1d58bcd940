_target_: vecgame.models.CFR
batch: 16384 # games an update
