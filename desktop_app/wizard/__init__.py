"""The import wizard, in which the user confirms or corrects the inferred import options."""
