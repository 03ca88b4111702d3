from pathlib import Path

import pytest


@pytest.mark.ranks(backend="gloo")
def test_adapter_shares_the_library_with_the_binding():
    import symmem.torch

    symmem.torch.load_adapter()
    lines = Path("/proc/self/maps").read_text().splitlines()
    assert len({line.split(maxsplit=5)[5] for line in lines if "libsymmem.so" in line}) == 1
