# The settings of experiment=holdem_heads_up_gpu and experiment=holdem_six_gpu.
defaults: [mirror_holdem, _self_]
batch: 65536
minibatch: 16384
