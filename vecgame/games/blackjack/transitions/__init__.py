"""Whole rounds of one chart at one table lookup a card. docs/architecture.md has the method."""
