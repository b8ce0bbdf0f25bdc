"""Times spconv's voxeliser on a cloud whenever a line of settings comes in, and answers with the seconds of a call.

It runs in the environment that `.ci/install lidar` makes.
"""

import json
import sys
import time

import numpy as np
from cumm import tensorview
from spconv.utils import Point2VoxelCPU3d

if __name__ == "__main__":
    points, calls = np.fromfile(sys.argv[1], np.float32).reshape(-1, 4), int(sys.argv[2])
    for line in sys.stdin:
        voxel_size, extent, points_per_voxel, max_voxels = json.loads(line)
        voxeliser = Point2VoxelCPU3d(voxel_size, extent, 4, max_voxels, points_per_voxel)
        voxeliser.point_to_voxel(tensorview.from_numpy(points))
        began = time.process_time()
        for _ in range(calls):  # The results lie in the voxeliser's own buffers, so trainers copy them as this does.
            arrays = [each.numpy() for each in voxeliser.point_to_voxel(tensorview.from_numpy(points))]
        print((time.process_time() - began) / calls, flush=True)
