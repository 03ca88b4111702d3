import pytest
from command import bench, symmem

QUICK = "moe --device cpu --samples 2 --experts 10 --top-k 3 --hidden 1100"


@pytest.mark.parametrize(
    "options",
    ["-n 3", "-n 1 --dtype fp32", "-n 4 --dtype fp16 --memory symmetric", "-n 3 --routing skewed"],
)
def test_both_layouts(options: str) -> None:
    report = bench(f"{QUICK} --tokens 0,1,21 {options}")
    assert (report["format"], report["version"], report["top_k"]) == ("symmem-bench-moe", 1, 3)
    points = [(row["layout"], row["tokens"]) for row in report["results"]]
    assert points == [(layout, n) for layout in ("by_expert", "flat") for n in (0, 1, 21)]
    for row in report["results"]:
        assert row["kernel"] == "one_shot_direct"
        assert all(row[part]["time_us"] > 0 for part in ("dispatch", "combine", "both"))


def test_skewed_routing_sends_all_rows_to_one_rank() -> None:
    results = bench(f"{QUICK} -n 3 --tokens 5 --routing skewed")["results"]
    assert [row["rows"] for row in results] == [3 * 5 * 3, 3 * 5]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("moe --top-k 9 --experts 8", "more than the 8 experts"),
        ("moe --dtype int8", "takes fp32, fp16 or bf16"),
        ("moe --layout round", "by_expert, flat"),
        ("moe --op max", "--op"),
        ("--op max moe", "put the options after moe"),
    ],
)
def test_mistakes(words: str, message: str) -> None:
    result = symmem("bench", *words.split())
    assert result.returncode == 2
    assert message in result.stderr
