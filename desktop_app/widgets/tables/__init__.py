"""Table, grid and tree widgets."""
