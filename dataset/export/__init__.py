"""Writes a dataset's records in the formats of other loaders."""
