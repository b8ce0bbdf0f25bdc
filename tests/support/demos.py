"""The function that writes each kind's sample inputs, by the kind's name."""

from shardwright.dataset.kind import kind_names, load_component

MAKERS = {kind: load_component(kind, "demo", object) for kind in kind_names()}
