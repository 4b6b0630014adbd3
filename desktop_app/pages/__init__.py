"""The pages of the workspace, one for each sidebar item."""
