"""How each column is read."""
