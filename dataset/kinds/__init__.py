"""What reading needs of each built-in kind: its training view and its picture."""
