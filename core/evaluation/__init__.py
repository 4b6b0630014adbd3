"""Backtesting, error metrics and hyperparameter tuning on held-out periods."""
