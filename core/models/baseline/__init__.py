"""Naive and average forecasts."""
