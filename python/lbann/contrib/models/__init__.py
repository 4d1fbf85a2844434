"""Further networks."""
