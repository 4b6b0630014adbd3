"""A small neural network that is trained on all series, and forecasts their distributions."""
