_target_: vecgame.models.League
lr: 3e-3 # falls to 0 over the budget
generation: 1000000 # games; a fifth of them rank the four networks
batch: 2048 # games a gradient step
redraws: 8 # playouts of each action at a studied decision
focus: 0.03 # decisions whose two best values are about this close are studied most
