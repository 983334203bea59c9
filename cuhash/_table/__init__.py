"""The table that the keyed containers share: its layout, its kernels, and when it grows."""

from cuhash._table._layout import DEFAULT_MAX_LOAD, Layout
from cuhash._table._slots import Rows
from cuhash._table._table import Table

__all__ = ["DEFAULT_MAX_LOAD", "Layout", "Rows", "Table"]
