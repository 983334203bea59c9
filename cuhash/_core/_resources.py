"""The data files that ship with cuhash."""

from pathlib import Path

# A wheel carries them inside the package, and a checkout beside it. importlib.resources would
# give an editable install the copy made at install time.
_PACKAGE = Path(__file__).resolve().parent.parent
_ROOT = _PACKAGE if (_PACKAGE / "nvrtc_src").is_dir() else _PACKAGE.parent

SOURCES = _ROOT / "nvrtc_src"
PACKAGED_MATRIX = _ROOT / "arch_matrix.toml"
