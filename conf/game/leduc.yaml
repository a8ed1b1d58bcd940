_target_: vecgame.Leduc
