"""From what a user calls a model to features. Only `spec` can be imported without torch."""
