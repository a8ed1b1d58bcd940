_target_: vecgame.models.CFR
batch: 8192 # games an update
