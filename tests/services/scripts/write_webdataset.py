"""Writes shards with `webdataset` into a folder, and prints what its reader finds in them."""

import json
import sys
from pathlib import Path

import numpy as np
import webdataset

folder, choose = Path(sys.argv[1]), np.random.default_rng(0)
folder.mkdir()
with webdataset.ShardWriter(f"{folder}/shard-%06d.tar", maxcount=2, verbose=0) as writer:
    for number in range(5):
        sample = {"txt": f"caption é {number}", "cls": number, "json": {"n": number}, "npy": choose.random(3)}
        pictures = {"jpg": choose.integers(256, size=(8, 8, 3)), "seg.png": choose.integers(9, size=(8, 8))}
        writer.write({"__key__": f"s{number}", **sample, **{name: p.astype(np.uint8) for name, p in pictures.items()}})

found = {}
for sample in webdataset.WebDataset(sorted(map(str, folder.iterdir())), shardshuffle=False).decode("rgb8"):
    arrays = {"npy": sample["npy"], "jpg": sample["jpg"], "seg.png": sample["seg.png"][..., 0]}
    found[sample["__key__"]] = {name: sample[name] for name in ("txt", "cls", "json")}
    found[sample["__key__"]] |= {name: array.tolist() for name, array in arrays.items()}
print(json.dumps(found))
