"""The links that `symmem doctor` measures. These are the host's; test_gpu.py has a GPU's."""

import re
from itertools import combinations, permutations

from command import links, stand_in, symmem


def faulty(faults: str) -> dict[str, object]:
    return {"LD_PRELOAD": stand_in("faulty_machine"), "STAND_IN_FAULTS": faults}


def test_every_pair_is_measured_both_ways() -> None:
    found = links("cpu", "-n", 3)
    assert sorted(found) == list(permutations(range(3), 2))
    for link in found.values():
        assert link["sound"], link
        assert (link["topology"], link["packet_format"]) == ("host", "signalled")
        assert min(link["latency_us"], link["rate_gb_s"], link["packets"]) > 0


def test_the_matrices() -> None:
    text = symmem("doctor", CUDA_VISIBLE_DEVICES="").stdout
    for title in (r"latency \(us\)", r"rate \(GB/s\)"):
        assert re.search(rf"{title} +0 +1\n +0 on cpu +- +[\d.]+\n +1 on cpu +[\d.]+ +-\n", text)
    assert re.search(r"packets \(signalled\): [1-9]\d+ arrived, 0 torn, 0 lost\n$", text)
    assert "links" not in symmem("doctor", "--no-links").stdout


def test_a_torn_packet_is_reported() -> None:
    result = symmem("doctor", "-n", 3, "--plant", "torn", CUDA_VISIBLE_DEVICES="")
    assert result.returncode == 0
    assert re.findall("FAILED.*", result.stdout) == [
        f"FAILED from {a} to {b}: 1 torn" for a, b in combinations(range(3), 2)
    ]


def test_a_dropped_packet_counts_against_its_own_direction() -> None:
    found = links("cpu", "--plant", "dropped", "--timeout", "2s")
    assert (found[0, 1]["lost"], found[0, 1]["torn"], found[1, 0]["lost"]) == (1, 0, 0)
    assert "wait_signal" in found[0, 1]["failure"]
    assert (found[0, 1]["sound"], found[0, 1]["rate_gb_s"]) == (False, None)


def test_a_block_that_lacks_a_byte_is_reported() -> None:
    found = links("cpu", **faulty("short-put"))
    assert found[0, 1]["sound"]
    assert found[1, 0]["wrong_bytes"] > 0
    assert not found[1, 0]["sound"]


def test_it_says_why_links_fell_back() -> None:
    text = symmem("doctor", "-n", 3, CUDA_VISIBLE_DEVICES="", **faulty("fallback")).stdout
    assert "0-1, 0-2, 1-2: host-memory, not host, since the stores of rank 0 do not" in text


def test_the_pairs_after_a_crash_are_measured() -> None:
    found = links("cpu", "-n", 3, **faulty("second-group-crashes"))
    assert "ended by signal 9" in found[0, 2]["failure"]
    assert [found[pair]["sound"] for pair in [(0, 1), (0, 2), (1, 2)]] == [True, False, True]


def test_a_hang_has_a_deadline() -> None:
    found = links("cpu", "--timeout", "100ms", **faulty("set-up-hangs"))
    assert found[0, 1]["failure"] == "the process that measured it hung for 0.4 s"
