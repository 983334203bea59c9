"""Where a call leaves for torch's operators while it is being traced. Importing cuhash.torch
replaces these three, so that nothing else has to import torch."""

from collections.abc import Callable
from typing import Any

# It is asked first by every call that has an operator, and bool() is the cheapest False.
is_on: Callable[[], bool] = bool
# call(name in _calls.py, container or None, **arguments) gives what the public call would.
call: Callable[..., Any]
# Follows the making of a container, and whatever ends the graphs that use it.
renew: Callable[[Any], object] = id
