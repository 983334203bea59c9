"""The table that the keyed containers share: its layout, its paths, and when it grows."""

from cuhash._table._layout import DEFAULT_MAX_LOAD, Layout
from cuhash._table._paths import PATHS, fewest_lookups
from cuhash._table._slots import Rows, Settings
from cuhash._table._table import Table

__all__ = ["DEFAULT_MAX_LOAD", "PATHS", "Layout", "Rows", "Settings", "Table", "fewest_lookups"]
