"""Each section turns findings into tables and figures, or into nothing where it has no results."""
