"""The Models page and its tabs."""
