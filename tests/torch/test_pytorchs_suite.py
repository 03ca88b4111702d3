import re
import subprocess
import sys
from pathlib import Path

import pytest
import torch


@pytest.mark.skipif(torch.__version__ < (2, 16), reason="its monitored_barrier takes only gloo")
def test_distributed_test_passes_as_on_gloo(tmp_path, monkeypatch):
    pytest.importorskip("expecttest", reason="PyTorch's tests import expecttest")
    monkeypatch.setenv("TORCH_FR_DUMP_TEMP_FILE", str(tmp_path / "trace"))
    command = [sys.executable, Path(__file__).with_name("pytorchs_suite.py")]
    result = subprocess.run(command, capture_output=True, text=True, timeout=600, check=False)
    reports = "".join(re.findall(r"(?ms)^={70}$.*?^Ran ", result.stderr))
    assert result.returncode == 0, reports or result.stderr[-4000:]
    assert int(re.findall(r"(\d+) passed, 0 failed", result.stdout)[-1]) >= 100
