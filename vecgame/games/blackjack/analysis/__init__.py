"""The exact solver of blackjack, and its picture."""
