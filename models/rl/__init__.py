"""The parts that learners are built from: bases, collecting games, losses and optimisers."""
