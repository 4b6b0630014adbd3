"""The configuration of a forecast, the runner, and its result."""
