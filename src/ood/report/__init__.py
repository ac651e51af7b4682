"""Results in; comparisons and tables out."""
