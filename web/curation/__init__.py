"""The curation app."""
