"""Scene records from prepared folders, meshes and posed RGB-D frames."""
