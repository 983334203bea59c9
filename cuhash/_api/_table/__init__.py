"""The table that keyed containers and functions share: its layout, its paths and its growth, and
the ids and groups that are built on it."""

from cuhash._api._table._groups import Groups
from cuhash._api._table._keeping import write_keeping
from cuhash._api._table._layout import DEFAULT_MAX_LOAD
from cuhash._api._table._numbering import Numbering
from cuhash._api._table._options import Options, checked_load, open_table
from cuhash._api._table._rows import Rows, starts_from_zero
from cuhash._api._table._shortcut import get_if_plain
from cuhash._api._table._table import Table
from cuhash._api._table._temporary import is_small, temporary_table

__all__ = [
    "DEFAULT_MAX_LOAD",
    "Groups",
    "Numbering",
    "Options",
    "Rows",
    "Table",
    "checked_load",
    "get_if_plain",
    "is_small",
    "open_table",
    "starts_from_zero",
    "temporary_table",
    "write_keeping",
]
