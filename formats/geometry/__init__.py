"""3-D data: meshes, voxel grids and posed RGB-D captures."""
