"""The record of each built-in kind, and the mathematics of its targets."""
