"""The criteria for λ and the one search that minimises them."""
