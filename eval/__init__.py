"""Scoring casts on held-out cases, and the report."""
