"""Reads the rows to forecast and the submission template."""
