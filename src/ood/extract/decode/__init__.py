"""Files in, encoder inputs out. This runs in the decoding processes, without torch."""
