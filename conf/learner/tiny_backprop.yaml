_target_: vecgame.models.TinyBackprop
lr: 4.0
batch: 256 # rounds an update
