"""Plumbing that knows nothing of conversations or of either client: errors, JSON, safe text, files, processes."""
