"""A project on disk: its config, its cases and their splits, and its store."""
