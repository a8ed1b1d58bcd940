"""The games. Each folder holds one game's rules, kernel and solver side by side."""
