"""The races beside FlashInfer and vLLM, which figures, tables and plots take several at a time."""

from collections import defaultdict

from comparison.races import Race
from comparison.sizes import BF16_BYTES, INFERENCE_SIZES, INFERENCE_TOKENS, size_label
from flashinfer_comparison.report import Section

PART = "gpu.flashinfer"
CALL_TITLES = {
    "all-reduce": "All-reduce",
    "norm": "All-reduce + add + RMSNorm",
    "chain": "Product, fused norm, product",
}


def by_setting(races: list[Race]) -> dict[tuple[str, str, str], dict[Section, Race]]:
    """By hardware, peer and dependent launch; and then in order of call and hidden size."""
    found = [(Section.parse(race.section), race) for race in races if race.part == PART]
    found.sort(key=lambda pair: (list(CALL_TITLES).index(pair[0].call), pair[0].hidden or 0))
    settings: dict[tuple[str, str, str], dict[Section, Race]] = defaultdict(dict)
    for section, race in found:
        settings[race.hardware, race.peer, section.dependent_launch][section] = race
    return settings


def standard_sizes(hidden: int | None) -> list[int]:
    return [n * hidden * BF16_BYTES for n in INFERENCE_TOKENS] if hidden else INFERENCE_SIZES


def amount_label(size: int, hidden: int | None) -> str:
    """Tokens where there are any, and otherwise bytes."""
    return str(size // (hidden * BF16_BYTES)) if hidden else size_label(size)
