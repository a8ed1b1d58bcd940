"""Two older methods, kept to compare with. docs/agents.md describes them."""
