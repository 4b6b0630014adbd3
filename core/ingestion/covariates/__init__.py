"""Joins covariates, static features and holidays to the series."""
