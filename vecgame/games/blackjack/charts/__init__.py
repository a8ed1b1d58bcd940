"""Strategy charts: how they play, and the files that people keep them in."""
