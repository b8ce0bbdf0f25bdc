"""Records from the rows of tables, and from class folders of images."""
