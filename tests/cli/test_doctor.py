import json
import re
from pathlib import Path

import pytest
from command import stand_in, symmem


def test_every_no_has_its_reason() -> None:
    report = json.loads(symmem("doctor", "--no-links", "--json").stdout)
    assert (report["format"], report["version"]) == ("symmem-doctor", 1)
    assert {"cpu", "cuda:0", "can_start_mps"} <= report["machine"].keys()

    text = symmem("doctor", "--no-links").stdout
    answers = list(report["machine"].values())
    for device in report["devices"]:
        assert {"descriptor_handles", "fabric_handles", "multicast"} <= device["features"].keys()
        answers += [*device["features"].values(), *device["peer_access"].values()]
    for answer in answers:
        assert answer["available"] == (not answer["reason"])
        assert answer["available"] or f"no: {answer['reason']}" in text


def test_shows_the_simd_level_in_use() -> None:
    host = json.loads(symmem("doctor", "--no-links", "--json").stdout)["devices"][0]
    assert host["device"] == "cpu"
    assert re.search(
        rf"simd +{re.escape(host['architecture'])}\n", symmem("doctor", "--no-links").stdout
    )


def test_reports_what_is_broken() -> None:
    result = symmem(
        "doctor", "--no-links", "--json", SYMMEM_TIMEOUT="soon", CUDA_VISIBLE_DEVICES=""
    )
    machine = json.loads(result.stdout)["machine"]
    assert "SYMMEM_TIMEOUT" in machine["valid_settings"]["reason"]
    assert not machine["cuda:0"]["available"]


def test_names_the_driver_that_is_needed(tmp_path: Path) -> None:
    (tmp_path / "libcuda.so.1").symlink_to(stand_in("old_driver"))
    result = symmem("doctor", "--no-links", "--json", LD_LIBRARY_PATH=tmp_path)
    reason = json.loads(result.stdout)["machine"]["cuda:0"]["reason"]
    if "no CUDA back end" in reason:
        pytest.skip(reason)
    assert re.search(r"is for CUDA 12\.2, but .* needs driver 5[58]0 or later", reason)
