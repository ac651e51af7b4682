"""The result record and its files, specified in docs/result-format.md."""
