"""A folder for each built-in kind, with its options, its search for sources and its recipe."""
