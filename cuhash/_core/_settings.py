"""The CUHASH_* environment variables. They are read when a container is made; blank means unset."""

import os
from pathlib import Path


def text(name: str) -> str | None:
    return os.environ.get(name, "").strip() or None


def path(name: str) -> Path | None:
    value = text(name)
    return Path(value).expanduser().absolute() if value else None


def jit_allowed() -> bool:
    value = (text("CUHASH_JIT") or "1").lower()
    if value in ("1", "true", "yes", "on"):
        return True
    if value in ("0", "false", "no", "off"):
        return False
    raise ValueError(f"CUHASH_JIT is {value!r}: set it to 0 or 1")


def cache_dir() -> Path:
    chosen = path("CUHASH_CACHE_DIR")
    if chosen:
        return chosen
    import platformdirs

    return platformdirs.user_cache_path("cuhash")
