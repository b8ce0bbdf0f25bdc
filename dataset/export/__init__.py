"""Writes a dataset's records, or its schema, in the formats of other programs."""
