"""Posed RGB-D frames, as TUM, Redwood, ScanNet and 7-Scenes lay them out."""
