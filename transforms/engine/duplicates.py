"""Leaves a record out of its split if a later split has an identical one: test comes after val, and val after train.

Equal files share a split before any is read. This finds the rest, such as a photo that was saved twice with other
metadata, or a long row that train.csv and test.csv both hold. What is left out stays in the dataset's footer, so that
a rebuild can bring it back without decoding.
"""

from collections.abc import Iterator, Sequence
from sqlite3 import Connection

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shardwright.formats import tfrecord
from shardwright.formats.columns import as_list, with_columns
from shardwright.formats.scratch import scratch_database
from shardwright.schemas import SchemaError
from shardwright.schemas.encoding.content import Content
from shardwright.schemas.encoding.wire import parse
from shardwright.transforms.engine.commit import add_blocks
from shardwright.transforms.engine.encoder import SEGMENT_BYTES
from shardwright.transforms.engine.parts import Footer, PartWriter, as_blocks, create_part, read_blocks, require_footer
from shardwright.transforms.engine.results import Rejected
from shardwright.transforms.inputs.splits import in_usual_order
from shardwright.transforms.recipe import DUPLICATE

_FIND_DUPLICATES = """
    CREATE TABLE duplicates AS
    WITH shared AS (SELECT content, max(rank) AS rank FROM records GROUP BY content HAVING min(rank) < max(rank)),
        kept AS (SELECT content, rank, min(source) AS source FROM records JOIN shared USING (content, rank) GROUP BY 1)
    SELECT DISTINCT block, content, kept.rank, kept.source
    FROM records JOIN kept USING (content) WHERE records.rank < kept.rank
"""


class Duplicates:
    """Finds the duplicates among the `blocks` of some parts, and writes the blocks that hold any again without them.

    Args:
        blocks: As `record_blocks` gives them.
        path: What the names of the new parts start with.

    Attributes:
        replaced: The numbers of those blocks, and `remainders` the part that takes their place, if there is one.
        left_out: The part that holds the duplicates, if there is one.
    """

    def __init__(self, footers: Sequence[Footer], blocks: pa.Table, path: str) -> None:
        self._footers, self._blocks = footers, blocks
        self._splits = in_usual_order(pc.unique(blocks["split"]).to_pylist()) if blocks else []
        self.replaced: list[int] = []
        self.remainders: list[Footer] = []
        self.left_out: list[Footer] = []
        if len(self._splits) < 2:
            return
        with scratch_database() as database:
            if numbers := self._find(database):
                with create_part(f"{path}.remainders") as remainders, create_part(f"{path}.left-out") as left_out:
                    add_blocks(remainders, self._sift(database, numbers, left_out))
                self.remainders = [require_footer(f"{path}.remainders")]
                self.left_out = [require_footer(f"{path}.left-out")]

    def rejects(self) -> Iterator[Rejected]:
        for rows in (rows for footer in self.left_out for rows in footer.read("records")):
            for row in rows.select(["source", "detail", "order"]).to_pylist():
                yield Rejected(row["source"], DUPLICATE, row["detail"], is_row=row["order"] is None, counts=False)

    def _find(self, database: Connection) -> list[int]:
        """Fills the table `duplicates`, and returns the numbers of the blocks that it names."""
        ranks = pc.index_in(self._blocks["split"], pa.array(self._splits)).to_numpy()
        firsts = self._blocks["part"].to_numpy().searchsorted(np.arange(len(self._footers)))
        lists = [
            (first, each) for first, own in zip(firsts, self._footers, strict=True) for each in own.locate("contents")
        ]
        database.execute("CREATE TABLE records (content, source, block, rank)")
        for (first, _), rows in zip(lists, read_blocks(located for _, located in lists), strict=True):
            numbers = first + rows["block"].to_numpy()
            columns = _contents_of(rows), as_list(rows["source"]), numbers.tolist(), ranks[numbers].tolist()
            database.executemany("INSERT INTO records VALUES (?, ?, ?, ?)", zip(*columns, strict=True))
        database.execute(_FIND_DUPLICATES)
        database.execute("CREATE INDEX by_block ON duplicates (block)")
        return [number for (number,) in database.execute("SELECT DISTINCT block FROM duplicates ORDER BY block")]

    def _sift(self, database: Connection, numbers: list[int], left_out: PartWriter) -> Iterator[tuple[str, pa.Table]]:
        """Yields what remains of each block that loses a record."""
        chosen = self._blocks.take(numbers)
        paths, splits = [self._footers[part].path for part in chosen["part"].to_pylist()], chosen["split"].to_pylist()
        blocks = read_blocks(zip(paths, as_blocks(chosen), strict=True))
        for number, split, rows in zip(numbers, splits, blocks, strict=True):
            found = database.execute("SELECT content, rank, source FROM duplicates WHERE block = ?", [number])
            twins = {content: f"one of {source} in {self._splits[rank]}" for content, rank, source in found}
            details = {
                at: f"the record {rows['key'][at]} is identical to {twins[content]}, so it is left out of {split}"
                for at, content in enumerate(_contents_of(rows))
                if content in twins and _is_distinctive(rows["size"][at].as_py(), rows["data"][at])
            }
            if not details:
                continue
            self.replaced.append(number)
            left_out.add("records", with_columns(rows.take(list(details)), detail=list(details.values())))
            if len(details) < len(rows):
                yield split, rows.take(np.delete(np.arange(len(rows)), list(details)))


def _contents_of(rows: pa.Table) -> list[int]:
    """Returns the records' content hashes as signed integers, since SQLite has no others."""
    contents: list[int] = rows["content"].to_numpy().view(np.int64).tolist()
    return contents


def _is_distinctive(size: int, data: pa.Scalar) -> bool:
    """A row may owe its size to the names of its columns, and then repeats by nature. A deflated one is too large."""
    try:
        return size >= SEGMENT_BYTES or Content(parse(tfrecord.unframe(data.as_py()))).is_distinctive
    except SchemaError:  # A copied record need not be an Example, and then all its bytes are content.
        return True
