"""Stock, open orders and item parameters: their records, and the reader of their tables."""
