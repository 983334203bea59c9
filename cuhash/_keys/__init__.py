"""What a key is."""

from cuhash._keys._types import (
    MOST_KEY_BYTES,
    MOST_PLAIN_COLUMNS,
    STRING,
    KeyType,
    container_key,
    key_type,
    named_key,
    names_strings,
)

__all__ = [
    "MOST_KEY_BYTES",
    "MOST_PLAIN_COLUMNS",
    "STRING",
    "KeyType",
    "container_key",
    "key_type",
    "named_key",
    "names_strings",
]
