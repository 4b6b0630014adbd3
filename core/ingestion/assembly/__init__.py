"""Aggregates the sales to series and periods, and checks their quality."""
