"""Converts wide, split and stacked layouts to one sales table."""
