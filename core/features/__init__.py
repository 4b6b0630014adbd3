"""Feature engineering: the inputs that models are trained on."""
