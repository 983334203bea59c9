"""Keys that are no plain numbers: strings, nulls, wide rows and several columns."""
