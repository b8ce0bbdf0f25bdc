"""The rates that stored sound may have. Options read them here, so that `--help` need not import NumPy."""

LOWEST_RATE, HIGHEST_RATE = 1000, 384_000
