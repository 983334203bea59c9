"""Errors, dtypes, settings and the other facts that every layer shares."""
