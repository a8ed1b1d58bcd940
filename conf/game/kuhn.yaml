_target_: vecgame.Kuhn
