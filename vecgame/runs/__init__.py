"""Saved runs: their folders, their checkpoints, and the policies that users call by name."""
