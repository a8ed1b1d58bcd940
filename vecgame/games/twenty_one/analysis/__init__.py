"""The exact solver of twenty-one, on the infinite deck and on real ones."""
