"""Turns a forecast into a plan: overrides, revenue and margin, budgets, scenarios and accuracy tracking."""
