"""Turns a module and a target into bytes. Nothing here needs a GPU."""
