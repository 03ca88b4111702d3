import json
import sys
from pathlib import Path

import pytest
from command import IN_PLACE, SYMMEM, WITH_DATA, WITH_KERNELS, bench, run, stand_in, symmem

QUICK = "--device cpu --samples 2"
SIZES = "--sizes 0,6,1000,300K"


@pytest.mark.parametrize("memory", ["symmetric", "ordinary"])
@pytest.mark.parametrize("name", WITH_DATA)
def test_every_operation(name: str, memory: str) -> None:
    report = bench(f"{name} -n 3 {QUICK} {SIZES} --dtype bf16 --memory {memory}")
    assert (report["collective"], report["memory"]) == (name, memory)
    assert len(report["results"]) == 4


@pytest.mark.parametrize("name", IN_PLACE)
def test_in_place(name: str) -> None:
    assert bench(f"{name} -n 3 {QUICK} {SIZES} --in-place")["in_place"]


@pytest.mark.parametrize(
    "arguments",
    [
        "all-reduce --dtype fp64 --op avg",
        "all-reduce --dtype fp16 --op prod",
        "all-reduce --dtype e4m3 --op sum",
        "all-reduce --dtype e5m2 --op min",
        "all-reduce --dtype int8 --op avg",
        "all-reduce --dtype uint8 --op max",
        "all-reduce --dtype int32 --op min",
        "all-reduce --dtype uint32 --op xor",
        "all-reduce --dtype int64 --op prod",
        "all-reduce --dtype uint64 --op and",
        "reduce --root 2 --op max",
        "broadcast --root 1",
        "gather --root 2",
        "scatter --root 1",
        "reduce-scatter --rows 5",
        "all-reduce --offset 3 --in-place",
        "all-gather --offset 1,2",
        "all-reduce-rms-norm --offset 1",
        "reduce-scatter-uneven --rows 5",
        "all-reduce-rms-norm --dtype fp16 --hidden 1000 --output-dtype e4m3",
        "all-reduce-rms-norm --quantization fp8_per_token",
        "all-reduce-rms-norm --dtype bf16 --hidden 400 --quantization fp8_per_128 --offset 1",
        "all-reduce-rms-norm --dtype fp16 --quantization fp8_per_128_pow2",
        "all-reduce-rms-norm --dtype bf16 --hidden 1008 --quantization nvfp4",
    ],
)
def test_options(arguments: str) -> None:
    bench(f"{arguments} -n 3 {QUICK} {SIZES}")


def test_barrier() -> None:
    (row,) = bench(f"barrier {QUICK}")["results"]
    assert (row["bytes"], row["algorithm"]) == (0, None)
    assert row["time_us"] > 0


@pytest.mark.parametrize(("options", "bound"), [("-n 1", True), ("-n 1 --no-bind", False)])
def test_binding(options: str, bound: bool) -> None:
    assert bench(f"barrier {QUICK} {options}")["bound"] == bound


def test_the_table_and_the_json_agree(tmp_path: Path) -> None:
    path = tmp_path / "out.json"
    arguments = "AllReduce -n 4 --device CPU --dtype BF16 --sizes 1k:16KiB:4,20000 --samples 5"
    result = symmem("bench", *arguments.split(), "--algorithm", "one-shot,two_shot", "--json", path)
    assert (result.returncode, result.stderr) == (0, "")

    report = json.loads(path.read_text())
    assert (report["format"], report["version"], report["ranks"]) == ("symmem-bench", 1, 4)
    assert (report["method"]["name"], report["device"]["device"]) == ("host", "cpu")
    assert [(row["bytes"], row["algorithm"]) for row in report["results"]] == [
        (size, algorithm)
        for size in [1024, 4096, 16384, 20000]
        for algorithm in ["one_shot", "two_shot"]
    ]

    table = [line.split() for line in result.stdout.splitlines() if not line.startswith("#")]
    for cells, row in zip(table, report["results"], strict=True):
        size, time, spread = row["bytes"], row["time_us"], row["spread_us"]
        assert cells[:5] == [str(size), str(size // 2), "bfloat16", "sum", row["algorithm"]]
        assert (cells[5], cells[8], cells[9]) == (f"{time:.2f}", f"{row['busbw_gb_s']:.2f}", "0")
        assert cells[10] == row["kernel"]
        assert 0 < spread["min"] <= spread["p25"] <= time <= spread["p75"] <= spread["max"]
        assert row["algbw_gb_s"] == pytest.approx(size / time / 1000)
        assert row["busbw_gb_s"] == pytest.approx(1.5 * row["algbw_gb_s"])
        assert row["samples"] == 5


@pytest.mark.parametrize("dtype", ["fp32", "int32"], ids=["one bit", "stale"])
def test_a_wrong_value_fails_the_run(dtype: str) -> None:
    arguments = f"bench all-reduce -n 2 {QUICK} --sizes 100K --dtype {dtype} --json -"
    result = symmem(*arguments.split(), LD_PRELOAD=stand_in("wrong_all_reduce"))
    assert result.returncode == 1
    assert "FAILED" in result.stderr
    assert json.loads(result.stdout)["wrong"] > 0


def test_kernels_are_named_and_forced() -> None:
    def rows(arguments: str) -> list[tuple[str, str, str]]:
        results = bench(f"all-reduce -n 2 {QUICK} {arguments}")["results"]
        return [(row["requested_kernel"], row["kernel"], row["algorithm"]) for row in results]

    assert rows("--sizes 64,1M") == [
        (None, "one_shot_staged", "one_shot"),
        (None, "two_shot_direct", "two_shot"),
    ]
    assert rows("--sizes 64 --kernel Two-Shot-Staged,automatic") == [
        ("two_shot_staged", "two_shot_staged", "two_shot"),
        (None, "one_shot_staged", "one_shot"),
    ]


@pytest.mark.parametrize("name", [*WITH_KERNELS, "barrier"])
def test_all_kernels(name: str) -> None:
    results = bench(f"{name} -n 3 {QUICK} {'' if name == 'barrier' else SIZES} --kernel all")
    assert all(row["kernel"] == row["requested_kernel"] is not None for row in results["results"])


@pytest.mark.parametrize(
    ("name", "kernel"), [("send-recv", "ring"), ("send", "ring"), ("put", None)]
)
def test_a_call_between_two_ranks_shows_no_collectives_kernel(name: str, kernel: str) -> None:
    (row,) = bench(f"{name} -n 2 {QUICK} --sizes 1K")["results"]
    assert row["kernel"] == kernel


def test_cases_share_a_job_and_override_its_options() -> None:
    cases = ["--op avg --sizes 2K,300K", "all-gather --memory ordinary --dtype int8", ""]
    words = f"bench all-reduce -n 2 {QUICK} --dtype bf16 --sizes 1K --json -".split()
    result = symmem(*words, *(word for case in cases for word in ("--case", case)))
    assert result.returncode == 0, result.stderr
    report = json.loads(result.stdout)
    assert (report["format"], report["version"]) == ("symmem-bench-cases", 1)
    fields = ("case", "collective", "op", "dtype", "memory")
    assert [
        (*(case[field] for field in fields), [row["bytes"] for row in case["results"]])
        for case in report["cases"]
    ] == [
        (cases[0], "all-reduce", "avg", "bfloat16", "symmetric", [2 << 10, 300 << 10]),
        (cases[1], "all-gather", None, "int8", "ordinary", [1 << 10]),
        (cases[2], "all-reduce", "sum", "bfloat16", "symmetric", [1 << 10]),
    ]


def test_a_case_can_undo_the_command_lines_options() -> None:
    cases = [
        "all-reduce --kernel automatic --algorithm two-shot --in-place=false",
        "put --kernel automatic --in-place=false",
        "barrier --in-place=false",
    ]
    words = f"bench -n 2 {QUICK} --kernel all --in-place --sizes 4k --json -".split()
    result = symmem(*words, *(word for case in cases for word in ("--case", case)))
    assert result.returncode == 0, result.stderr
    reduction, put, barrier = json.loads(result.stdout)["cases"]
    assert reduction["in_place"] is False
    assert [row["algorithm"] for row in reduction["results"]] == ["two_shot"]
    assert [row["bytes"] for row in put["results"] + barrier["results"]] == [4 << 10, 0]


@pytest.mark.parametrize("mistake", ["--kernel two_shot_direct", "--algorithm two-shot"])
def test_a_mistake_in_a_late_case_is_refused_before_the_first(mistake: str) -> None:
    words = f"bench -n 2 {QUICK} --sizes 4k --case all-reduce".split()
    result = symmem(*words, "--case", f"all-gather {mistake}")
    assert (result.returncode, result.stdout) == (2, "")
    assert "all-gather has no" in result.stderr


@pytest.mark.parametrize(("offset", "wrong"), [("0", False), ("1,0", True), ("0,1", False)])
def test_an_offset_moves_its_operand(offset: str, wrong: bool) -> None:
    """The stand-in gets an fp16 sum wrong if the input is misaligned."""
    arguments = f"bench all-reduce -n 2 {QUICK} --sizes 1K --dtype fp16 --offset {offset}"
    result = symmem(*arguments.split(), LD_PRELOAD=stand_in("wrong_all_reduce"))
    assert result.returncode == wrong, result.stderr


def test_a_footprint_leaves_out_the_operands() -> None:
    small, large = bench(f"copy -n 2 {QUICK} --sizes 1K,16M --footprint")["results"]
    assert small["group_bytes"] > 0
    assert large["group_bytes"] == pytest.approx(small["group_bytes"], abs=1 << 20)


def test_a_footprint_keeps_no_memory_of_earlier_rows() -> None:
    def peak_bytes(rows: int) -> int:
        words = f"bench all-reduce -n 1 {QUICK} --footprint --sizes".split()
        measure = (
            "import resource, subprocess, sys;"
            "subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL);"
            "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
        )
        result = run(sys.executable, "-c", measure, SYMMEM, *words, ",".join(["16M"] * rows))
        return int(result.stdout) << 10

    assert peak_bytes(6) < peak_bytes(1) + (16 << 20)


def test_joins_the_ranks_of_a_launcher() -> None:
    arguments = f"bench all-gather {QUICK} --sizes 3K --json -".split()
    result = symmem("run", "-n", 3, "--mps", "off", "--", SYMMEM, *arguments)
    assert json.loads(result.stdout)["ranks"] == 3

    result = symmem("run", "-n", 3, "--mps", "off", "--", SYMMEM, *arguments, "-n", 2)
    assert result.returncode == 2
    assert "contradicts the launcher" in result.stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("all-sum", "use one of all-reduce,"),
        ("all-reduce --sizes 4Q", "--sizes"),
        ("all-reduce --sizes 4K:1K", "runs backwards"),
        ("all-reduce --sizes 0:1K", "cannot grow from 0"),
        ("all-reduce --sizes 1:2:3:4", "FIRST:LAST"),
        ("all-reduce --dtype bf17", "not a data type"),
        ("all-reduce --device tpu", "tpu"),
        ("all-reduce --op xor", "takes integers"),
        ("all-gather --op max", "--op does not apply to all-gather"),
        ("put --kernel all", "--kernel does not apply to put"),
        ("all-reduce --kernel all --algorithm one-shot", "exclude each other"),
        ("all-reduce --device cpu --kernel fast", "use all, automatic, one_shot_staged"),
        ("all-reduce --memory shared", "is not one of symmetric, ordinary"),
        ("-n 2", "name an operation"),
        ("all-reduce --offset 1,2,3", "INPUT,OUTPUT"),
        ("all-reduce --offset 1,2 --in-place", "one --offset for both"),
        ("all-gather --case --op=max", '--case "--op=max": --op does not apply'),
        ("all-gather --case --ranks=3", "--ranks=3"),
        ("broadcast --offset 0,1", "one --offset for both"),
        ("all-reduce-rms-norm --device cpu --dtype bf16 --output-dtype fp32", "or an fp8 type"),
        ("all-reduce-rms-norm --device cpu --hidden 65536 --sizes 1K,256K", "a row of 262144"),
        ("all-reduce --quantization nvfp4", "--quantization does not apply"),
        ("all-reduce-rms-norm --quantization nvfp4 --hidden 1000", "a multiple of 16"),
        ("all-reduce-rms-norm --quantization nvfp4 --output-dtype e4m3", "omit --output-dtype"),
        ("put --in-place", "--in-place does not apply to put"),
        ("barrier --sizes 1K", "--sizes does not apply to barrier"),
        ("reduce --device cpu -n 2 --root 2", "not one of the 2 ranks"),
        ("all-gather --device cpu --algorithm two-shot", "two_shot"),
        ("all-reduce --device cpu --json /nowhere/out.json", "cannot write /nowhere/out.json"),
    ],
)
def test_mistakes_are_named(arguments: str, message: str) -> None:
    result = symmem("bench", *arguments.split())
    assert result.returncode in (1, 2)
    assert message in result.stderr
