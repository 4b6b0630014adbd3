"""Seasonal and calendar models that share their effects between related series."""
