_target_: vecgame.models.CFR
batch: 16384 # games an update
headroom: 2 # a GPU's batch starts with room for games so many times as long as random ones
