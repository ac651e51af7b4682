"""Stores in, Result out: few-shot episodes, train/test probes and clustering."""
