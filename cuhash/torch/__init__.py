"""Embeddings with no vocabulary, and containers as modules. Importing this also lets torch.compile
and torch.export trace cuhash's calls. docs/torch.md has the rules."""

import torch

from cuhash._api import _tracing
from cuhash._api._container import LIVING

_OLDEST = "2.11"

if torch.__version__ < _OLDEST:
    raise ImportError(
        f"cuhash.torch needs torch {_OLDEST} or later, not {torch.__version__}. Upgrade it, "
        "or call cuhash outside compiled code, which needs no import."
    )

from cuhash.torch import _cuda_graphs, _handles, _traced_calls, _untraced, optim  # noqa: E402
from cuhash.torch._embedding import Embedding, EmbeddingBag  # noqa: E402
from cuhash.torch._module import ContainerModule, as_module  # noqa: E402

__all__ = ["ContainerModule", "Embedding", "EmbeddingBag", "as_module", "optim"]


def _take_over_tracing() -> None:
    _tracing.renew = _handles.renew
    for container in list(LIVING):
        _handles.renew(container)
    _tracing.call = _traced_calls.call
    _tracing.is_on = _traced_calls.is_on


_cuda_graphs.prepare_inductor()
_untraced.break_at_every_other_function()
_take_over_tracing()
