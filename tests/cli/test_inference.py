"""The comparison with FlashInfer and vLLM, as far as it needs no GPU. The times are invented."""

import json
import re
import sys
from itertools import product
from pathlib import Path
from typing import Any

import pytest
from command import Result, run
from test_compare import COMPARE, build_with, compare, results

sys.path.insert(0, str(COMPARE.parent))
from flashinfer_comparison import report
from flashinfer_comparison.settings import Choices, Kernel, Launch, Setting, share_of, suits_a_chain

BUILD_LAUNCHER = COMPARE.with_name("build_flashinfer.py")
MPS_LIMIT = "CUDA_MPS_ACTIVE_THREAD_PERCENTAGE"
SHARES = [(2, 66), (4, 32), (8, 16), (8, 14), (8, 132)]
SIZES = [1024 * n for n in (1, 3, 16, 64, 100, 512, 4096, 65536)]


def choices(ranks: int, share: int) -> Choices:
    """As compiled for sm_90, where registers limit the two-shot kernels of 8 ranks."""
    return Choices(
        ranks, share, lambda s, _: 768 if (ranks, s.kernel) == (8, Kernel.TRTLLM_TWO_SHOT) else 1024
    )


@pytest.mark.parametrize(("ranks", "share"), SHARES)
def test_every_sum_has_grids_and_all_are_resident(ranks: int, share: int) -> None:
    choose = choices(ranks, share)
    for size, family in product(SIZES, (choose.trtllm_sums, choose.pcie_sums, choose.vllm_sums)):
        settings = list(family(size))
        limit = (256 if share <= 16 else 512) * 1024
        if family == choose.pcie_sums and share <= 32 and size > limit:
            assert not settings
            continue
        assert settings or size in (3 * 1024, 100 * 1024), (size, family)
        for setting in settings:
            assert 1 <= setting.blocks <= share
            assert setting.threads in range(32, 1025, 32)
            if family == choose.vllm_sums:
                assert setting.blocks <= 36
                assert setting.threads <= 512
            if family == choose.trtllm_sums:
                rows, rest = divmod(size, 16 * setting.threads)
                assert rest == 0
                assert rows >= setting.blocks


@pytest.mark.parametrize(("ranks", "share"), SHARES)
def test_a_cluster_holds_exactly_one_row(ranks: int, share: int) -> None:
    choose = choices(ranks, share)
    for tokens, hidden in product((1, 2, 3, 8, 17, 64, 256), (4096, 6144, 8192)):
        settings = list(choose.dependent(choose.fused_norms(tokens, hidden)))
        assert settings, (tokens, hidden)
        for setting in settings:
            grids = 2 if setting.launch == Launch.EARLY_RELEASE else 1
            assert 1 <= grids * setting.blocks <= share
            assert setting.blocks % setting.cluster == 0
            assert 8 * setting.cluster * setting.threads == hidden
            assert setting.threads <= choose.trtllm_max_threads(setting, True)
            if setting.kernel == Kernel.WS2:
                assert (ranks, hidden) == (2, 6144)
            else:
                assert setting.blocks // setting.cluster <= tokens
            if setting.kernel == Kernel.TRTLLM_TWO_SHOT:
                assert tokens >= ranks


def test_large_clusters_are_tried_but_never_released_early_on_a_small_share() -> None:
    def clusters(share: int, launch: Launch) -> set[int]:
        choose = choices(8, share)
        settings = choose.dependent(choose.fused_norms(1, 8192))
        return {setting.cluster for setting in settings if setting.launch == launch}

    assert clusters(16, Launch.DEPENDENT) == clusters(132, Launch.EARLY_RELEASE) == {1, 2, 4, 8}
    assert clusters(16, Launch.EARLY_RELEASE) == {1, 2}
    assert not suits_a_chain(Setting(Kernel.TRTLLM_ONE_SHOT, 2, 512, 2, Launch.EARLY_RELEASE))


@pytest.mark.parametrize("enumeration", [Kernel, Launch])
def test_the_launcher_numbers_things_alike(enumeration: Any) -> None:
    source = (COMPARE.parent / "flashinfer_comparison" / "launcher.cu").read_text()
    (body,) = re.findall(rf"enum class {enumeration.__name__} : int {{(.*?)}}", source, re.DOTALL)
    names = re.findall(r"\w+", body)
    assert dict(enumerate(names)) == {member: member.name.lower() for member in enumeration}


def result(section: str, size: int, name: str, kernel: str, time: float | None) -> dict[str, Any]:
    return {
        "section": section,
        "bytes": size,
        "contender": name,
        "ours": name in ("symmem", "two_shot_bulk"),
        "algorithm": kernel,
        "time_us": time,
        "spread_us": time and {"p25": 0.9 * time, "p75": 1.1 * time},
        "speedup": None,
        "failure": None if time else "ValueError: 3 wrong values",
    }


SUM, NORM, WIDE = (f"{n}, dependent launch on" for n in ("all-reduce", "norm 4096", "norm 8192"))
RESULTS = [
    result(SUM, 1024, "symmem", "one_shot_ll", 2),
    result(SUM, 1024, "two_shot_bulk", "two_shot_bulk", 0.5),  # A forced kernel is no figure.
    result(SUM, 1024, "FlashInfer", "trtllm_one_shot, 1x64", 16),
    result(SUM, 1024, "vLLM", "vllm_one_stage, 1x64", 20),
    result(SUM, 4096, "symmem", "two_shot_ll", 8),
    result(SUM, 4096, "FlashInfer", "trtllm_one_shot, 1x256", None),
    result(SUM, 4096, "vLLM", "vllm_two_stage, 1x64", 4),
    result(NORM, 16384, "symmem", "one_shot_ll", 10),
    result(NORM, 16384, "FlashInfer", "trtllm_one_shot, 8x128 in clusters of 4", 9),
    result(WIDE, 16384, "symmem", "one_shot_ll", 9),
    result(WIDE, 16384, "vLLM", "vllm_one_stage+norm, 2x512", 90),
    result(WIDE, 32768, "symmem", "one_shot_ll", None),
    result(WIDE, 32768, "vLLM", "vllm_one_stage+norm, 4x512", 90),
]


def measuring(folder: Path, options: str = "") -> list[object]:
    """The words for compare.py, with a command that keeps its arguments and reports RESULTS."""
    record = {
        "format": report.FORMAT,
        "version": 1,
        "ranks": 4,
        "hardware": {"gpu": "A GPU", "gpus": 1},
        "versions": {"pytorch": "2.11.0", "flashinfer": "0.7.8"},
        "results": RESULTS,
    }
    (folder / "report").write_text(json.dumps(record))
    build_with(folder, f'echo "$@" > {folder}/arguments; cp {folder}/report "${{@: -1}}"')
    options = f"--flashinfer=--launcher {folder}/report {options}"
    return ["--build", folder, "--parts", "gpu.flashinfer", "--ranks", 3, 4, options]


def test_figures_and_tables_take_the_fastest_peer_at_each_point(tmp_path: Path) -> None:
    record = results(tmp_path, *measuring(tmp_path, "--sections norm"))
    assert len(record["runs"]) == 1
    assert re.match("run -n 4 .* --sections norm --json", (tmp_path / "arguments").read_text())
    norm = "All-reduce + add + RMSNorm"
    assert {f["name"]: f["value"] for f in record["summary"]} == pytest.approx(
        {
            "All-reduce: speed-up, geometric mean": 2,
            "All-reduce: least speed-up": 0.5,
            "All-reduce: points slower beyond the spread": 1,
            f"{norm}: speed-up, geometric mean": 3,
            f"{norm}: least speed-up": 0.9,
            f"{norm}: points slower beyond the spread": 0,
        }
    )
    summary = (tmp_path / "summary.md").read_text().replace("\\", "")
    summary = summary.replace("\N{MULTIPLICATION SIGN}", "x")
    assert "| 4 KiB | two_shot_ll | vllm_two_stage, 1x64 | 8.00 ±10% (0.50x) | 4.00 ±10%" in summary
    assert "| 4 | 2 | one_shot_ll | trtllm_one_shot, 8x128 in clusters of 4 |" in summary
    assert "| 4 | 2 | failed | vllm_one_stage+norm, 4x512 |" in summary


def test_eight_ranks_on_one_gpu_get_an_eighth_each_and_leave_some_spare(tmp_path: Path) -> None:
    words = [*measuring(tmp_path), "--ranks", 4, 8, "--no-plots", "--dry-run"]
    four, eight = run(sys.executable, COMPARE, *words, **{MPS_LIMIT: None}).stdout.splitlines()
    assert MPS_LIMIT not in four
    assert eight.startswith(f"env {MPS_LIMIT}=12.5 ")
    assert [share_of(32, 4), share_of(16, 8), share_of(132, 1)] == [32, 14, 132]


def test_the_plot_names_kernels_and_shows_losses(tmp_path: Path) -> None:
    pytest.importorskip("matplotlib")
    outcome = compare(tmp_path, *measuring(tmp_path))
    assert outcome.returncode == 0, outcome.stderr
    assert [path.name for path in tmp_path.glob("*.svg")] == ["inference-on.svg"]
    plot = (tmp_path / "inference-on.svg").read_text()
    for text in ("symmem two_shot_ll", "vLLM two_stage", "FlashInfer trtllm_one_shot", "no NVLink"):
        assert text in plot
    assert re.findall(r"#c00000[^>]*>([^<]+)</text>", plot) == ["0.50", "0.90", "failed"]


def test_a_line_has_the_fastest_peer_first_and_failures_with_their_cause() -> None:
    first, second = (report.line("", RESULTS[rows]) for rows in (slice(4), slice(4, 7)))
    assert re.search(r"2.00 \+-0.20 one_shot_ll +16.00 .*\| two_shot_bulk 0.50, vLLM 20.00", first)
    assert second.endswith("| FlashInfer FAILED (ValueError: 3 wrong values)")


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--flashinfer=--hidden 1000"], "'1000' is not a multiple of 1024"),
        (["--flashinfer=--launcher nothing.so"], "there is no file nothing.so"),
        (["--ranks", 3], "takes 2, 4 or 8 ranks"),
        (["--sizes", 8], "whole KiB"),
    ],
)
def test_bad_options_are_refused_first(tmp_path: Path, words: list[object], message: str) -> None:
    outcome = compare(tmp_path, "--no-plots", *measuring(tmp_path), *words)
    assert (outcome.returncode, (tmp_path / "arguments").exists()) == (2, False)
    assert message in outcome.stderr


def without_packages(script: Path, *words: object, **environment: object) -> Result:
    return run(sys.executable, "-S", script, *words, **{"PYTHONPATH": "", **environment})


def test_a_missing_package_is_an_error_only_if_the_part_is_named(tmp_path: Path) -> None:
    words = ["--build", build_with(tmp_path, "exit 1"), "--no-plots", "--dry-run", "--parts"]
    named = without_packages(COMPARE, *words, "gpu.flashinfer")
    assert named.returncode == 2
    assert "pip install --no-deps flashinfer-python" in named.stderr

    others = without_packages(COMPARE, *words, "gpu")
    assert others.returncode == 0
    assert "gpu.flashinfer is left out" in others.stdout
    assert "versus_pytorch.py" in others.stdout
    assert "versus_flashinfer.py" not in others.stdout


def test_the_launcher_is_compiled_once_for_each_version(tmp_path: Path) -> None:
    nvcc, log = tmp_path / "nvcc", tmp_path / "log"
    nvcc.write_text(f'#!/bin/bash\necho "$@" >> {log}\n: > "${{@: -1}}"\nexit $STATUS\n')
    nvcc.chmod(0o755)
    (package := tmp_path / "flashinfer_python-0.dist-info").mkdir()

    def build(version: str, status: int = 0) -> Result:
        (package / "METADATA").write_text(f"Name: flashinfer-python\nVersion: {version}\n")
        folders = dict.fromkeys(("PATH", "PYTHONPATH", "XDG_CACHE_HOME"), tmp_path)
        return without_packages(BUILD_LAUNCHER, "sm_90", STATUS=status, **folders)

    assert "does not compile with FlashInfer 1.0" in build("1.0", status=1).stderr
    assert not list((tmp_path / "symmem").iterdir())
    first, again, newer = (build(version).stdout for version in ("1.0", "1.0", "1.1"))
    assert first == again != newer
    assert Path(first.strip()).exists()
    assert log.read_text().count(f"-I{tmp_path}/flashinfer/data/include") == 3
