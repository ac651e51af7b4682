"""Files in, encoder inputs out. Runs in the decoding processes; only `spatial` needs torch."""
