import pytest


@pytest.fixture
def torch(request, traced, device):
    """With cuhash.torch imported, and able to use the device."""
    if device == "cuda" and not traced.cuda.is_available():
        pytest.skip("this torch has no CUDA")
    traced.manual_seed(0)
    return traced
