"""Class names and their ids, for any job that has labels."""
