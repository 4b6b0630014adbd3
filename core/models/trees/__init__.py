"""Global models: one learner that is trained on all series."""
