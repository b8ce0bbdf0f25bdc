"""The function that writes each kind's sample inputs, by the kind's name."""

from shardwright.dataset.kind import kind_names, load_part

MAKERS = {kind: load_part(kind, "demo", object) for kind in kind_names()}
