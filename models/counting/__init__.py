"""A learner of card counting."""
