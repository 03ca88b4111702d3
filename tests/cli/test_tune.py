import json
import re
import subprocess
from pathlib import Path

import pytest
from command import SYMMEM, bench, stand_in, symmem

SAMPLE = Path(__file__).parents[1] / "unit" / "tuning-v1.txt"
HARDWARE = json.loads(symmem("doctor", "--no-links", "--json").stdout)["devices"][0]["hardware"]
QUICK = ["--device", "cpu", "--sizes", "256,4K", "--rounds", "1", "--samples", "3"]
HOST_KERNELS = ["one_shot_staged", "one_shot_direct", "two_shot_staged", "two_shot_direct"]
BARRIER = [SYMMEM, "bench", "barrier", "--device", "cpu", "--samples", "1"]


def table_with(path: Path, thresholds: str, ranks: int = 2) -> Path:
    path.write_text(f"symmem-tuning 1\n[host, {ranks} ranks, {HARDWARE}]\n{thresholds}\n")
    return path


def algorithms(table: Path, ranks: int = 2) -> list[str]:
    arguments = f"all-reduce -n {ranks} --device cpu --samples 1 --sizes 64,8K,9K"
    return [row["algorithm"] for row in bench(arguments, SYMMEM_TUNING=table)["results"]]


def test_writes_a_table_and_checks_it(tmp_path: Path) -> None:
    table = tmp_path / "a $(table).txt"
    result = symmem("tune", "-n", 2, *QUICK, "--table", table, "--json", "-")
    assert result.returncode == 0, result.stderr
    assert re.search(r"within 5%, or the spread, of the best at \d of 4 points", result.stderr)
    report = json.loads(result.stdout)
    assert (report["format"], report["version"]) == ("symmem-tune", 1)
    assert re.search(" +".join([*HOST_KERNELS, "automatic"]), result.stderr)
    assert report["source"] == f"from {table}:3"

    for point in report["results"]:
        times = {way: timed["time_us"] for way, timed in point["ways"].items()}
        automatic, verdict = times.pop("automatic"), point["verdict"]
        kernels = [timed["kernel"] for timed in point["ways"].values()]
        assert kernels[:4] == HOST_KERNELS
        assert kernels[4] in HOST_KERNELS
        assert verdict["excess"] == pytest.approx(automatic / min(times.values()) - 1)
        assert verdict["holds"] == (verdict["excess"] <= verdict["allowance"])

    doctor = json.loads(symmem("doctor", "--no-links", "--json", SYMMEM_TUNING=table).stdout)
    (entry,) = doctor["devices"][0]["tuned"]
    assert (entry["ranks"], entry["thresholds"]) == (2, report["thresholds"])


def test_a_group_follows_its_own_entry(tmp_path: Path) -> None:
    table = table_with(tmp_path / "table", "one-shot = 8k")
    assert algorithms(table) == ["one_shot", "one_shot", "two_shot"]
    assert algorithms(table, ranks=3) == ["one_shot", "two_shot", "two_shot"]
    assert algorithms(table_with(table, "one-shot = 0")) == ["two_shot"] * 3


def test_writing_keeps_every_other_byte(tmp_path: Path) -> None:
    def saved(text: str) -> bytes:
        return text.replace("\n", "\r\n").encode()

    before = saved(f"\N{BOM}{SAMPLE.read_text()}\n[host, 2 ranks, {HARDWARE}]\n")
    after = saved("\n# Mine.\n[host, 5, Other]\none-shot = 5")
    table, link = tmp_path / "table", tmp_path / "link"
    table.write_bytes(before + saved("one-shot = 12345\n") + after)
    table.chmod(0o640)
    link.symlink_to(table)

    result = symmem("tune", "-n", "2,3", *QUICK, SYMMEM_TUNING=link)
    assert result.returncode == 0, result.stderr
    entry = rb"# Measured[^\r]+\r\n(?:[a-z-]+ = [^\r]+\r\n){4}"
    added = saved(f"\n\n[host, 3 ranks, {HARDWARE}]\n")
    expected = re.escape(before) + entry + re.escape(after + added) + entry
    assert re.fullmatch(expected, table.read_bytes())
    assert (table.stat().st_mode & 0o777, link.is_symlink()) == (0o640, True)
    assert sorted(tmp_path.iterdir()) == [link, table]


def test_writers_at_once_keep_each_others_entries(tmp_path: Path) -> None:
    table = tmp_path / "table"
    jobs = [subprocess.Popen([SYMMEM, "tune", "-n", n, *QUICK, "--table", table]) for n in "23"]
    assert [job.wait(120) for job in jobs] == [0, 0]
    assert sorted(re.findall(r"\[host, (\d) ranks", table.read_text())) == ["2", "3"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("symmem-tuning 3\n", ":1: this table is of version 3, from a newer symmem"),
        ("symmem-tuning 1\n[host, 2, A]\none-shot = big\n", ':3: "big" is not a size'),
        ("My notes\n", ':1: "My notes" is not how a tuning table starts'),
        ("#" * 300_000, " is larger than a tuning table can be, 256 KiB"),
    ],
    ids=["newer", "damaged", "foreign", "huge"],
)
def test_a_bad_table_is_refused_and_left_alone(tmp_path: Path, text: str, message: str) -> None:
    table = tmp_path / "table"
    table.write_text(text)
    for command in (["tune", *QUICK], BARRIER[1:]):
        result = symmem(*command, SYMMEM_TUNING=table)
        assert result.returncode == 2
        assert f"{table}{message}" in result.stderr
    assert table.read_text() == text
    assert f"{table}{message}" in symmem("doctor", "--no-links", SYMMEM_TUNING=table).stdout


def run_with_a_table_each(folder: Path) -> subprocess.CompletedProcess[str]:
    script = 'f="$0/$RANK"; [ ! -e "$f" ] || export SYMMEM_TUNING="$f"; exec "$@"'
    return symmem("run", "-n", 2, "--", "sh", "-c", script, folder, *BARRIER)


def test_ranks_must_read_the_same_entries(tmp_path: Path) -> None:
    first, second = table_with(tmp_path / "0", "one-shot = 4k"), tmp_path / "1"
    errors = run_with_a_table_each(tmp_path).stderr
    assert f"SYMMEM_TUNING is unset here, but {first} (1 of 1 entries for {HARDWARE})" in errors

    table_with(second, "one-shot = 4097")
    result = run_with_a_table_each(tmp_path)
    assert result.returncode == 1
    assert result.stderr.count("the tuning tables hold different entries") == 2

    second.write_text("damaged")
    assert run_with_a_table_each(tmp_path).stderr.count(f"{second}:1: ") == 2

    table_with(second, "# The same.\nONE_SHOT=4096")
    assert run_with_a_table_each(tmp_path).returncode == 0


def test_verify_leaves_the_table_and_reports_by_its_exit_code(tmp_path: Path) -> None:
    table = table_with(tmp_path / "table", "one-shot = unlimited\none-shot-packets = 1")
    before = table.read_text()
    result = symmem("tune", "--verify", "-n", 2, *QUICK, "--table", table, "--json", "-")
    report = json.loads(result.stdout)
    holds = all(point["verdict"]["holds"] for point in report["results"])
    assert result.returncode == (0 if holds else 3)
    assert (report["thresholds"]["one-shot"], report["thresholds"]["one-shot-packets"]) == (None, 1)
    assert table.read_text() == before


def test_wrong_results_make_no_table(tmp_path: Path) -> None:
    table = tmp_path / "table"
    result = symmem("tune", *QUICK, "--table", table, LD_PRELOAD=stand_in("wrong_all_reduce"))
    assert result.returncode == 1
    assert "wrong values" in result.stderr
    assert not table.exists()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("-n 1", "from 2 to 128"),
        ("--dtype int8", "needs fp32, fp16 or bf16"),
        ("--sizes 0", "the least is 4 bytes"),
        ("--hidden 65536", "a row of 262144 bytes"),
        ("-n 2,3 --json out", "one rank count"),
        ("--table same --json ./same", "--json names the table"),
        ("--table .", "is not a regular file"),
        ("--table missing/table", "cannot write missing/table: No such file"),
        ("--verify --table missing", "cannot read missing: No such file"),
    ],
)
def test_mistakes_are_refused_before_any_work(
    tmp_path: Path, monkeypatch: pytest.MonkeyPatch, arguments: str, message: str
) -> None:
    monkeypatch.chdir(tmp_path)
    result = symmem("tune", "--device", "cpu", *arguments.split())
    assert result.returncode != 0
    assert message in result.stderr
    assert not list(tmp_path.iterdir())
