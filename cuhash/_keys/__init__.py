"""What a key is."""

from cuhash._keys._numbers import (
    MOST_COLUMNS,
    KeyType,
    container_key,
    key_type,
    named_key,
)

__all__ = ["MOST_COLUMNS", "KeyType", "container_key", "key_type", "named_key"]
