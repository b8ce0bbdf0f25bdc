"""python -m benchmarks.baselines.audit_pairs TOOL INPUT OUTPUT CORES

Writes the pairs of pictures that a tool takes for one to OUTPUT/pairs.json. Each runs with its default settings.
"""

import itertools
import json
import os
import sys
import types
from collections.abc import Iterable
from pathlib import Path

Pairs = Iterable[tuple[str, str]]


def shardwright(dataset: str, cores: int) -> Pairs:
    from shardwright.pipelines.audit import audit

    return ((pair.first.source, pair.second.source) for pair in audit(dataset, workers=cores).leaks)


def imagededup(folder: str, cores: int) -> Pairs:
    # Hashing needs no PyTorch, and importing that would only add to its time.
    sys.modules["imagededup.methods.cnn"] = types.SimpleNamespace(CNN=None)
    sys.modules["imagededup.utils.models"] = types.SimpleNamespace(CustomModel=None)
    from imagededup.methods import PHash

    found = PHash(verbose=False).find_duplicates(folder, recursive=True, num_enc_workers=cores, num_dist_workers=cores)
    return ((name, other) for name, others in found.items() for other in others)


def cleanvision(folder: str, cores: int) -> Pairs:
    from cleanvision import Imagelab

    lab, issues = Imagelab(data_path=folder, verbose=False), ("near_duplicates", "exact_duplicates")
    lab.find_issues({issue: {} for issue in issues}, n_jobs=cores, verbose=False)
    groups = ([os.path.relpath(path, folder) for path in group] for each in issues for group in lab.info[each]["sets"])
    return (pair for group in groups for pair in itertools.combinations(group, 2))


if __name__ == "__main__":
    tool, given, output, cores = sys.argv[1:]
    pairs = {"shardwright": shardwright, "imagededup": imagededup, "cleanvision": cleanvision}[tool](given, int(cores))
    Path(output, "pairs.json").write_text(json.dumps(list(pairs)))
