"""The commands of the README and the tutorials that need only this package."""

import json
import os
import re
import subprocess
import sys

import pytest

from pages import ROOT, transcripts


@pytest.mark.parametrize("transcript", transcripts("python"), ids=str)
def test_a_command_prints_what_the_page_shows(transcript):
    transcript.check()


def test_top_and_the_trace_name_the_tutorials_slow_rank(tmp_path):
    symmem, trace = [sys.executable, "-m", "symmem"], tmp_path / "trace.json"
    program = [sys.executable, ROOT / "examples/slow_rank.py", "1200"]
    environment = os.environ | {"SYMMEM_TRACE": str(trace)}
    verdict = re.compile(r'global rank 2, process \d+: rank 2 of group "world"')
    assert verdict.search((ROOT / "docs/tutorials/slow-rank.md").read_text())

    with subprocess.Popen([*symmem, "run", "-n", "3", "--", *program], env=environment) as job:
        try:
            while not verdict.search(
                subprocess.check_output([*symmem, "top", str(job.pid)], text=True)
            ):
                assert job.poll() is None, "the job has ended, and top has not named rank 2"
        finally:
            job.terminate()

    events = json.loads(trace.read_text())["traceEvents"]
    assert "wait for global rank 2" in {event["name"] for event in events}
