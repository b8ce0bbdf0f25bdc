"""What the kinds share to find their sources: listing, labels, selection and splits."""
