"""The store format, specified in docs/store-format.md: write, read, verify, find and share."""
