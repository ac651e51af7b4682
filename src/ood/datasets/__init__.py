"""Layouts on disk in, `Samples` out; and the catalogue of datasets and benchmarks."""
