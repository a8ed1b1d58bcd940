"""Two older methods, kept to compare with. docs/comparison.md describes them."""
