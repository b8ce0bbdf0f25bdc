"""The tf.data loader, which is the only code that imports TensorFlow.

That takes seconds, so the functions here check their arguments first.
"""

from typing import Any

from shardwright.dataset.loaders.training_view import TrainingView
from shardwright.dataset.reader import Dataset
from shardwright.formats.errors import UsageError, needs_extra
from shardwright.formats.wording import counted
from shardwright.schemas.schema import Schema


def tf_dataset(
    source: Dataset | TrainingView,
    *,
    batch_size: int | None = None,
    shuffle: bool | None = None,
    seed: int | None = None,
    host: int = 0,
    hosts: int = 1,
    drop_remainder: bool = False,
    pad: bool = False,
    shuffle_buffer: int | None = None,
    readers: int | None = None,
) -> Any:
    """One epoch of `open_dataset(...)` or `open_view(...)`, as a `tf.data.Dataset` of dicts with static shapes.

    Each pass over it, also by `repeat()`, has a new order and new augmentations, all of which follow from the seed.

    Args:
        batch_size: By default there are no batches, except for a view whose kind has a usual size.
        shuffle: By default only a view in training is shuffled.
        seed: By default a view's, or 0.
        host: Which of the `hosts` shares to read. They differ in size by one record at most.
        drop_remainder: Give only full batches, and equally many on every host.
        pad: Fill open sizes with zeros up to the largest in the batch. Otherwise they are ragged.
        shuffle_buffer: In records. By default as many as fit in 256 MB, up to 10,000.
        readers: Shards that are read at once. With one and no shuffling, records come in their stored order.

    >>> from shardwright.dataset import open_dataset
    >>> batches = tf_dataset(open_dataset("clips"), batch_size=2, shuffle=True, seed=1)
    >>> batches.element_spec["frames"].shape
    TensorShape([None, 2, 12, 16, 3])
    """
    counts = {"batch_size": batch_size, "hosts": hosts, "shuffle_buffer": shuffle_buffer, "readers": readers}
    for name, count in counts.items():
        if count is not None and count < 1:
            raise UsageError(f"{name} must be 1 or more, not {count}.")
    if isinstance(source, TrainingView):
        view, dataset = source, source.dataset
        batch_size = batch_size or view.steps.batch_size
        shuffle = view.steps.training if shuffle is None else shuffle
        seed = view.seed if seed is None else seed
    elif isinstance(source, Dataset):
        view, dataset = None, source
    else:
        raise UsageError(f"tf_dataset takes what open_dataset or open_view returns, not {source!r}.")
    if not 0 <= host < hosts:
        raise UsageError(f"host counts from 0, so with {hosts} hosts it must be 0 to {hosts - 1}, not {host}.")
    if hosts > len(dataset):
        raise UsageError(f"Split {dataset.split!r} has {counted(len(dataset), 'record')}, too few for {hosts:,} hosts.")
    if drop_remainder and batch_size and batch_size > len(dataset) // hosts:
        raise UsageError(
            f"A host has {counted(len(dataset) // hosts, 'record')}, so drop_remainder "
            f"leaves no batch of {batch_size:,}."
        )
    # A run of records, not of shards, so that the shares are even however few or unequal the shards are.
    share = range(len(dataset) * host // hosts, len(dataset) * (host + 1) // hosts)
    seed = (seed or 0) * hosts + host
    with needs_extra("tensorflow", "The tf.data loader"):
        from shardwright.dataset.loaders.tf_data import epoch
    records = epoch.serialized(dataset, share, bool(shuffle), seed, shuffle_buffer, readers)
    if drop_remainder and batch_size and hosts > 1:
        records = records.take(len(dataset) // hosts)  # The smallest share, so that no host has a batch more.
    records = epoch.decoded(records, dataset, view, seed, batch_size, drop_remainder, pad)
    return epoch.prefetched(records, is_share=hosts > 1)


def tf_spec(schema: Schema) -> dict[str, Any]:
    """The keyword arguments for TensorFlow's `parse_single_example`, or `parse_single_sequence_example`.

    Images and raw arrays parse to their bytes, and a field with an open size to a flat list.

    >>> from shardwright.schemas import Float
    >>> tf_spec(Schema(position=Float(shape=(3,))))
    {'features': {'position': FixedLenFeature(shape=(3,), dtype=tf.float32, default_value=None)}}
    """
    with needs_extra("tensorflow", "A parsing spec"):
        from shardwright.dataset.loaders.tf_data.decoding import parsing_spec
    return parsing_spec(schema)
