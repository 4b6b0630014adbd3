"""Infers the roles of files and columns, the keys and the joins."""
