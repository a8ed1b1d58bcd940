_target_: vecgame.models.TinyBackprop
lr: 2.0
batch: 256 # rounds an update
