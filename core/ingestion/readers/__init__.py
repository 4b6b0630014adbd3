"""Reads each file format into tables of text."""
