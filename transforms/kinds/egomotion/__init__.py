"""Ego-motion records from recordings with poses."""
