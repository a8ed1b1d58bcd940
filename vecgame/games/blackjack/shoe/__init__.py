"""Blackjack with bets, insurance and a view of the shoe, built around the plain game."""
