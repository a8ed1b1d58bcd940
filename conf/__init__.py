"""The Hydra configs of the two commands."""
