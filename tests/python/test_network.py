import json
import sys

import pytest

import symmem
from ranks import python, raises, run

# Three processes on two islands. A plain group of all three stands in for their network.
PREAMBLE = """
import os
import sys
import numpy as np
import symmem

class Wire:
    def __init__(self, group):
        self.group, self.rank, self.size = group, group.rank, group.size

    def all_gather(self, mine):
        pieces = np.empty((self.size, len(mine)), np.uint8)
        self.group.all_gather(np.frombuffer(bytearray(mine), np.uint8), pieces)
        return [piece.tobytes() for piece in pieces]

    def exchange(self, batch):
        self.last = batch
        batch.check()
        self.group.send_recv(
            [(np.array(data), peer) for data, peer in batch.sends],
            [(np.asarray(data), peer) for data, peer in batch.receives],
            timeout=batch.timeout,
        )

    def split(self, color, key):
        return Wire(self.group.split(color, key))

wire = Wire(symmem.Group.from_environment("cpu", timeout=30))
os.environ["SYMMEM_ISLAND"] = str(wire.rank % 2)
"""


def on_islands(program):
    result = run(
        [sys.executable, "-m", "symmem", "run", "-n", "3", "--", *python(PREAMBLE + program)]
    )
    assert result.returncode == 0, result.stderr


def test_a_network_written_in_python_joins_islands():
    on_islands("""
group = symmem.Group.from_network("cpu", wire, timeout=30)
assert group.island == ([1] if group.rank == 1 else [0, 2])
inputs = np.random.default_rng(1).standard_normal((3, 5000), np.float32)
out = np.full(5000, np.nan, np.float32)
group.all_reduce(inputs[group.rank], out)
assert np.array_equal(out, (inputs[0] + inputs[2]) + inputs[1])

pair = group.split(group.rank // 2)
ranks = np.full(pair.size, -1)
pair.all_gather(np.array([group.rank]), ranks)
assert list(ranks) == ([2] if group.rank == 2 else [0, 1])
del group, pair
wire.last.check()
""")


def test_a_rank_that_waits_calls_the_networks_progress():
    on_islands("""
owed = []

def progress():
    if owed:
        wire.group.put_signal(owed.pop())

wire.progress = progress
group = symmem.Group.from_network("cpu", wire, timeout=30)
group.barrier()
if group.rank == 0:
    owed.append(2)
if group.rank == 2:
    wire.group.wait_signal(0, timeout=5)
group.barrier()
""")


def test_so_does_a_wait_for_a_value():
    on_islands("""
words = []
wire.progress = lambda: [word.fill(1) for word in words]
group = symmem.Group.from_network("cpu", wire, timeout=30)
words.append(np.zeros(1, np.uint32))
symmem.Device("cpu").create_stream().wait_value(words[0], 1, timeout=5)
assert words[0] == 1
group.barrier()
""")


def test_what_progress_raises_comes_out_of_the_wait():
    on_islands("""
owed = []

def progress():
    if owed:
        wire.group.put_signal(owed.pop())
        sys.exit("as a signal handler might")

wire.progress = progress
group = symmem.Group.from_network("cpu", wire, timeout=30)
pair = wire.group.split(group.rank % 2)
if group.rank == 2:
    wire.group.wait_signal(0, timeout=5)
if group.rank == 0:
    owed.append(2)
try:
    pair.barrier()
except SystemExit:
    assert group.rank == 0
else:
    assert group.rank != 0
group.barrier()
""")


@pytest.mark.parametrize(
    ("raised", "expected"),
    [
        ('symmem.Error("cable cut", "peer_lost", 1)', '[("peer_lost", 1)]'),
        ('OSError("cable cut")', '[("system", None), ("aborted", 0)]'),
    ],
)
def test_what_the_network_raises_fails_the_group(raised, expected):
    on_islands(f"""
def exchange(batch):
    raise {raised}

wire.exchange = exchange
try:
    symmem.Group.from_network("cpu", wire, timeout=30).barrier()
except symmem.Error as error:
    assert (error.code, error.peer) in {expected} and "cable cut" in str(error), error
else:
    raise AssertionError("no error")
""")


def test_an_object_that_is_no_network_is_refused():
    with raises("invalid_argument", "network has no attribute rank"):
        symmem.Group.from_network("cpu", object())


def test_top_and_the_trace_show_the_whole_group_and_no_island(tmp_path):
    trace = tmp_path / "trace.json"
    on_islands(f"""
import json
import subprocess

os.environ["SYMMEM_TRACE"] = {str(trace)!r}
group = symmem.Group.from_network("cpu", wire, timeout=60, name="whole")
group.barrier()
if group.rank == 2:
    top = [sys.executable, "-m", "symmem", "top", str(os.getpid()), "--json", "-i", "100ms"]
    [job] = json.loads(subprocess.check_output(top))["jobs"]
    shown = [(one["name"], len(one["ranks"])) for one in job["groups"]]
    assert shown == [("world", 3), ("whole", 3)], job
group.barrier()
""")
    events = json.loads(trace.read_text())["traceEvents"]
    barriers = [event["args"] for event in events if event["name"] == "barrier"]
    made = sorted((call["group"], call["global_rank"]) for call in barriers)
    assert made == sorted(2 * [("whole", rank) for rank in range(3)])
