"""Input controls and layout helpers."""
