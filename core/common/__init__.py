"""Utilities that depend on no other package: arrays, errors, progress, memory, processes and files."""
