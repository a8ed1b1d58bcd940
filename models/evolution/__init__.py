"""Hold'em players that are made of rules, and the learner that breeds them."""
