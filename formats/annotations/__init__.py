"""The files in which labelling tools say what is where in an image."""
