"""A regression of each series on its own level, calendar and covariates, which bounds Auto's blend."""
