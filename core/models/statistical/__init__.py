"""Exponential smoothing, Theta and Croston."""
