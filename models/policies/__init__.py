"""Policies that fit many games: fixed baselines, planners, and the one that follows a network."""
