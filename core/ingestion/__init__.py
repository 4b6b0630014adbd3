"""Converts source files and import options to a Dataset."""
