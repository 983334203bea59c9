"""A container as part of a model."""

from collections.abc import Callable
from typing import Any, Self

import torch

from cuhash._api._container import Container
from cuhash._core._errors import FormatError
from cuhash.torch import _handles

# The one entry of a state dict. docs/formats.md describes it.
_ENTRY = "saved"


class ContainerHolder(torch.nn.Module):  # type: ignore[misc]
    """A module that has a `container`, which compiled code may call and which follows `to`."""

    container: Any

    def __setattr__(self, name: str, value: Any) -> None:
        replaced = vars(self).get(name) if name == "container" else None
        super().__setattr__(name, value)
        if replaced is not None:
            replaced._handle.modules.discard(self)
        if name == "container":
            self._share_token()

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        self._share_token()

    def _share_token(self) -> None:
        # torch.export lets a program write only to its inputs and its buffers.
        self.register_buffer("token", self.container._handle.token, persistent=False)
        self.container._handle.modules.add(self)

    def _apply(self, fn: Callable[[Any], Any], recurse: bool = True) -> Self:
        """It follows a move, and no cast."""
        token = self.container._handle.token
        device = fn(torch.zeros_like(token)).device
        if device != token.device:
            self.container._move_to(str(device))
        return self


class ContainerModule(ContainerHolder):
    """What `as_module` makes. It has its `container`'s calls and properties.

    Parameters
    ----------
    container : container

    Raises
    ------
    TypeError
        If it is none of cuhash's containers.

    Examples
    --------
    >>> cuhash.torch.ContainerModule(cuhash.KeyIndex("int64")).add([70, 30]).tolist()
    [0, 1]
    """

    def __init__(self, container: Any) -> None:
        if not isinstance(container, Container):
            raise TypeError(
                f"container must be a container of cuhash's, not a {type(container).__name__}"
            )
        super().__init__()
        self.container = container

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name in ("token", "container"):
            return super().__getattr__(name)
        return getattr(self.container, name)

    def __len__(self) -> int:
        return len(self.container)

    def __bool__(self) -> bool:
        """As for any module, which torch relies on."""
        return True

    def __contains__(self, key: Any) -> bool:
        return key in self.container

    def __iter__(self) -> Any:
        return iter(self.container)

    def __getitem__(self, keys: Any) -> Any:
        return self.container[keys]

    def __setitem__(self, keys: Any, values: Any) -> None:
        self.container[keys] = values

    def __delitem__(self, keys: Any) -> None:
        del self.container[keys]

    def __dir__(self) -> list[str]:
        forwarded = (name for name in dir(self.container) if not name.startswith("_"))
        return sorted({*super().__dir__(), *forwarded})

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.container!r})"

    def _save_to_state_dict(self, destination: dict[str, Any], prefix: str, _: bool) -> None:
        destination[prefix + _ENTRY] = _handles.saved(self.container)

    def _load_from_state_dict(
        self,
        state_dict: dict[str, Any],
        prefix: str,
        local_metadata: Any,
        strict: bool,
        missing_keys: list[str],
        unexpected_keys: list[str],
        error_msgs: list[str],
    ) -> None:
        key, others = prefix + _ENTRY, dict(state_dict)
        reports = (missing_keys, unexpected_keys, error_msgs)
        # That runs the hooks, which may rename the entry.
        super()._load_from_state_dict(others, prefix, local_metadata, strict, *reports)
        if key not in others:
            missing_keys += [key] * strict
            return
        if key in unexpected_keys:
            unexpected_keys.remove(key)
        try:
            self._restore(others[key])
        except (FormatError, ValueError) as error:
            error_msgs.append(f"{key} does not load into {self.container!r}: {error}")

    def _restore(self, tensor: Any) -> None:
        container = self.container
        options = {"atomics": container.atomics, "bundle": container._loader.bundle}
        with _handles.loaded(tensor, container.device, **options) as source:
            if source._kind != container._kind:
                raise ValueError(f"it is a {source._kind}")
            container._refill(source)


def as_module(container: Any) -> ContainerModule:
    """Make a container part of a model, so that it is checkpointed, moved, copied and exported.

    Parameters
    ----------
    container : container
        `load_state_dict` and `to` change this very object.

    Returns
    -------
    torch.nn.Module
        It has the container's calls, and the container itself as ``.container``.

    Raises
    ------
    TypeError
        If it is none of cuhash's containers.

    Examples
    --------
    >>> trained, fresh = (cuhash.torch.as_module(cuhash.KeyIndex("int64")) for _ in range(2))
    >>> trained.add([70, 30]).tolist()
    [0, 1]
    >>> fresh.load_state_dict(trained.state_dict())
    <All keys matched successfully>
    >>> fresh.get([30]).tolist()
    [1]
    """
    return ContainerModule(container)
