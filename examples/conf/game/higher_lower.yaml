_target_: examples.higher_lower.HigherLower
ranks: 13
