import json
import signal
from collections import Counter
from pathlib import Path

import pytest
from command import Result, eventually, run
from straggler import CULPRIT, assert_trace_names_the_culprit, calls, command, running, slices


def traced(
    folder: Path, plot: str, rounds: int, name: str = "world", **variables: object
) -> Result:
    variables = {"SYMMEM_TRACE": folder / "trace.json", **variables}
    return run(*command(folder, plot, rounds, name=name), **variables)


def marks(trace: Path) -> list[str]:
    events = json.loads(trace.read_text())["traceEvents"]
    return [event["name"] for event in events if event["ph"] == "i" and event["s"] == "p"]


def test_it_names_a_rank_that_is_5_ms_late(tmp_path: Path) -> None:
    assert traced(tmp_path, "late", 100).returncode == 0
    assert_trace_names_the_culprit(tmp_path / "trace.json", 100)


@pytest.mark.parametrize("plot", ["grid", "exit"])
def test_each_call_of_each_group_is_there_once(tmp_path: Path, plot: str) -> None:
    """A second job replaces the trace of the first."""
    for rounds in (30, 20):
        assert traced(tmp_path, plot, rounds).returncode == 0
    events = slices(tmp_path / "trace.json")
    for rank in range(4):
        groups = [f"world/{rank // 2}", f"world/{10 + rank % 2}"] if plot == "grid" else ["world"]
        made = Counter(call["args"]["group"] for call in calls(events, rank))
        assert made == dict.fromkeys(groups, 20) | {"hosts": 2}
    tracks = {(e["tid"], e["args"]["group"], e["args"]["global_rank"]) for e in events}
    assert len(tracks) == len({event["tid"] for event in events})


def test_the_ring_keeps_the_latest_events(tmp_path: Path) -> None:
    assert traced(tmp_path, "late", 50, SYMMEM_TRACE_EVENTS=16).returncode == 0
    events = [e for e in slices(tmp_path / "trace.json", "world") if e["args"]["global_rank"] == 0]
    [gap] = [event for event in events if event["name"] == "earlier events dropped"]
    assert len(events) == 17
    assert gap["args"]["events"] >= 50 - 16
    assert calls(events, 0)[-1]["args"]["number"] == 50


def test_a_killed_rank_is_in_it_though_its_peers_abort(tmp_path: Path) -> None:
    assert traced(tmp_path, "killed", 100).returncode == 128 + signal.SIGKILL
    events = slices(tmp_path / "trace.json", "world")
    assert [len(calls(events, rank)) for rank in range(4)] == [10] * 4
    unfinished = [event["args"] for event in events if "waiting_for" in event["args"]]
    assert any(CULPRIT in call["waiting_for"] and call["number"] == 11 for call in unfinished)
    assert len({call["global_rank"] for call in unfinished}) == len(unfinished)
    assert "fault" in marks(tmp_path / "trace.json")


@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGINT])
def test_a_stuck_job_writes_it_when_asked_to_end(tmp_path: Path, ending: signal.Signals) -> None:
    trace = tmp_path / "trace.json"
    with running(tmp_path, "absent", SYMMEM_TRACE=trace) as job:
        assert eventually(lambda: [late["share"] for late in job.top()["late"]] == [1])
        job.launcher.send_signal(ending)
        assert job.launcher.wait(60) == 128 + ending
    assert ending.name in marks(trace)
    waits = [(e["args"]["global_rank"], e["name"]) for e in slices(trace, "world/1")]
    assert waits.count((2, f"all_reduce, waiting for global rank {CULPRIT}")) == 1


def test_a_writer_that_was_killed_does_not_spoil_it(tmp_path: Path) -> None:
    trace = tmp_path / "trace.json"
    with running(tmp_path, "late", SYMMEM_TRACE=trace) as job:
        trace.write_text(trace.read_text().removesuffix("]}\n") + ',{"ph":"X","na')
        (tmp_path / "stop").touch()
        assert job.launcher.wait(60) == 0
    assert len(calls(slices(trace, "world"), 0)) >= 10


def test_names_stay_text(tmp_path: Path) -> None:
    assert traced(tmp_path, "late", 10, name='"},\\\n]}\x1b é\udcff').returncode == 0
    assert len(calls(slices(tmp_path / "trace.json", r'"},\\x0a]}\x1b é\xff'), 0)) == 10


def test_a_switch_is_no_path(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.chdir(tmp_path)
    for value, files in [("0", []), ("ON", ["symmem-trace.json"])]:
        assert traced(tmp_path, "late", 10, SYMMEM_TRACE=value).returncode == 0
        assert [path.name for path in tmp_path.iterdir()] == files


@pytest.mark.parametrize(
    ("variables", "message"),
    [
        ({"SYMMEM_TRACE": "/dev/null/trace"}, "cannot open the trace /dev/null/trace"),
        ({"SYMMEM_TRACE": "/dev/null"}, "is not a regular file"),
        ({"SYMMEM_TRACE_EVENTS": "2M"}, 'SYMMEM_TRACE_EVENTS: "2M" is not from 16 to 1M'),
    ],
)
def test_bad_settings_fail_set_up(tmp_path: Path, variables: dict[str, str], message: str) -> None:
    result = traced(tmp_path, "late", 10, **variables)
    assert result.returncode != 0
    assert message in result.stderr
