"""The example, as a user runs it, against transformers' unsplit model."""

import json
import os
import runpy
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch

pytest.importorskip("transformers", minversion="5", reason="the example needs transformers")

EXAMPLE = Path(__file__).parents[2] / "examples" / "moe"
RANKS, TOKENS, STEPS = 3, 12, 5  # The 16 experts do not divide evenly.


def test_tokens_and_losses_equal_those_of_the_unsplit_model(device, tmp_path):
    command = [sys.executable, "-m", "torch.distributed.run", f"--nproc-per-node={RANKS}"]
    command += ["--standalone", "--local-addr=127.0.0.1", EXAMPLE / "run.py", f"--device={device}"]
    command += [f"--tokens={TOKENS}", f"--steps={STEPS}", "--json", tmp_path / "out.json"]
    environment = os.environ | {"SYMMEM_TIMEOUT": "120", "GLOO_SOCKET_IFNAME": "lo"}
    run = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=600)
    assert run.returncode == 0, run.stderr[-4000:]
    document = json.loads((tmp_path / "out.json").read_text())

    workload = SimpleNamespace(**runpy.run_path(str(EXAMPLE / "workload.py")))
    whole = workload.random_model()
    texts = [workload.generate(whole, rank, TOKENS) for rank in range(RANKS)]
    assert all(len(set(text)) > 3 for text in texts), "a text that repeats would prove little"
    assert document["tokens"] == texts

    optimizer = torch.optim.SGD(whole.train().parameters(), workload.LEARNING_RATE)
    losses = []
    for step in range(STEPS):
        batch = torch.cat([workload.batch(rank, step) for rank in range(RANKS)])
        optimizer.zero_grad()
        loss = whole(batch, labels=batch).loss
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    assert losses[-1] < losses[0]
    assert document["losses"] == pytest.approx(losses, rel=1e-5)
