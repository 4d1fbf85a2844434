"""Trains and runs models in this process, on NumPy arrays."""
