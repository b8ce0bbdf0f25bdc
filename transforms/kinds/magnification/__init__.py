"""Motion-magnification records, packed from prepared frames or made from photos."""
