"""Zip and tar archives, read where they lie. `archive.py` reads one, and `mount.py` shows several as a folder."""
