"""Small images by img2dataset, from `file://` URLs. It decodes each, and keeps a JPEG's bytes. Nothing is shuffled.

python -m benchmarks.baselines.images_img2dataset FOLDER OUTPUT CORES
"""

import os
import sys
import tempfile
from pathlib import Path

os.environ.update(NO_ALBUMENTATIONS_UPDATE="1", WANDB_MODE="disabled", WANDB_ERROR_REPORTING="false")

from img2dataset import download

if __name__ == "__main__":
    paths, cores = sorted(Path(sys.argv[1]).glob("*/*.jpg")), int(sys.argv[3])
    with tempfile.NamedTemporaryFile("w", suffix=".csv") as urls:
        urls.write("url,caption\n" + "".join(f"{path.as_uri()},{path.parent.name}\n" for path in paths))
        urls.flush()
        download(
            urls.name,
            input_format="csv",
            caption_col="caption",
            output_folder=sys.argv[2],
            output_format="webdataset",
            processes_count=cores,
            thread_count=2,  # Its default of 256 is for the network.
            number_sample_per_shard=-(-len(paths) // cores),
            resize_mode="no",
            skip_reencode=True,
            compute_hash=None,
            extract_exif=False,
            enable_wandb=False,
        )
