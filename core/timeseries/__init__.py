"""The panel of series, its calendar and its hierarchy."""
