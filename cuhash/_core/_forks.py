"""A forked child has only the thread that forked it, so a lock that another held stays held."""

import os
import threading


def process_lock() -> "threading.Lock":
    """A lock for a module, which is free in a child. What it guards must never be half changed."""
    lock = threading.Lock()
    os.register_at_fork(after_in_child=lambda: free(lock))
    return lock


def free(lock: "threading.Lock") -> bool:
    """True if it was held."""
    was_held = not lock.acquire(blocking=False)
    lock.release()
    return was_held
