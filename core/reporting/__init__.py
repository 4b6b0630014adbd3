"""Converts results and plans to tables, sentences and reports."""
