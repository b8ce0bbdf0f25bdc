"""Tables, however they were saved. `read_table` holds a list whole, and `files.open_rows` reads any size in batches."""

from shardwright.formats.tables.delimited import Row, heading_key
from shardwright.formats.tables.numbers import whole_number
from shardwright.formats.tables.table import Table, is_json, parse_table, read_table, read_text

__all__ = ["Row", "Table", "heading_key", "is_json", "parse_table", "read_table", "read_text", "whole_number"]
