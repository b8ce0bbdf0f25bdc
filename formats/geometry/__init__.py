"""3-D data: meshes and posed RGB-D captures."""
