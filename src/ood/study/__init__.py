"""A study file in; the extractions and probes that are still missing, then the report."""
