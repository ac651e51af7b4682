"""Plain numbers and names in; matplotlib figures out."""
