"""Samples in, Store out: decoding, views, encoders and the runner."""
