"""Models that combine the forecasts of other models."""
