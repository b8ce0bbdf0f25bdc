"""Robot episodes as RLDS."""
