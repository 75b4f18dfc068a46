"""Making training data: teacher runs, imports, curation and role datasets."""
