"""Still images: their codecs, reading them as a viewer shows them, and bringing them to another size."""
