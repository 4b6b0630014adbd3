"""Prepares the history that models are trained on."""
