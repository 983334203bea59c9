"""The public nouns. This layer checks arguments, owns state, and decides when to wait or grow."""
