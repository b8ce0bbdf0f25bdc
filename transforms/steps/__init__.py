"""Users' own steps: how one is declared, loaded, sent to a worker and run on records."""
