"""The window's mutable state, background jobs and settings."""
