"""Prediction intervals, reconciliation and resampling of finished forecasts."""
