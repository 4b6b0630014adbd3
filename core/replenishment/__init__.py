"""Turns a plan, stock and item parameters into orders."""
