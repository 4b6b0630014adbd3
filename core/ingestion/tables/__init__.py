"""Tables of text, and the parsers of their dates and numbers."""
