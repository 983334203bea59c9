"""Which of an embedding's rows may not be evicted. Times are counts of its cache's adds."""

from typing import Any

import torch


class Hold:
    """On the rows that have been used since release(). A parent module's zero_grad() shows only in
    that the gradient has gone."""

    # The first add whose rows are held, now and at the last time that any were.
    since: int | None = None
    last_since = 0
    # The last add, and the latest before which any add was free to evict.
    _last_add = _exposed_before = -1
    _expects_gradient = False

    def release(self) -> None:
        self.since, self._expects_gradient = None, False

    def protection(self, weight: Any, now: int, holds: bool) -> int:
        """`protect` for an add. If it `holds`, its own rows are held too."""
        if self._expects_gradient and _is_empty(weight.grad):
            self.release()
        if holds and self.since is None and weight.requires_grad:
            self.since = self.last_since = now
        since = now if self.since is None else min(self.since, now)
        self._last_add, self._exposed_before = now, max(since, self._exposed_before)
        return now - since + 1

    def may_have_lost(self, used_at: int, looked_up_before: int) -> bool:
        """Whether an add since a lookup may have evicted its rows."""
        return self._last_add >= looked_up_before and self._exposed_before > used_at

    def take_gradient(self, used_at: int) -> None:
        """Holds its rows, even if zero_grad() came between the forward and the backward pass."""
        self.since = used_at if self.since is None else min(self.since, used_at)
        # That is false under torch.autograd.grad(), which leaves the weight none.
        self._expects_gradient |= torch.autograd._is_checkpoint_valid()


def _is_empty(gradient: Any) -> bool:
    return gradient is None or (gradient.is_sparse and not gradient._nnz())
