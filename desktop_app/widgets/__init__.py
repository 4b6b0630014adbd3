"""Reusable widgets that receive values and emit signals, and do not depend on the session."""
