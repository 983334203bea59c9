import pytest


@pytest.fixture
def torch(traced, device, monkeypatch):
    """Containers and functions are on the device too."""
    if device == "cuda" and not traced.cuda.is_available():
        pytest.skip("this torch has no CUDA")
    monkeypatch.setenv("CUHASH_DEVICE", device)
    return traced
