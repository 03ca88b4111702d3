"""Runs PyTorch's installed `distributed_test` over symmem: every test that it runs on gloo's CPU.

    python tests/torch/pytorchs_suite.py [TEST...]

Ranks are forked from this process, which saves each of them importing PyTorch.
"""

import importlib
import multiprocessing
import os
import sys
import unittest
from typing import Any

os.environ |= {"BACKEND": "gloo", "WORLD_SIZE": "3"}  # The suite's import chooses tests by these.
os.environ |= {"CUDA_VISIBLE_DEVICES": "", "OMP_NUM_THREADS": "1", "GLOO_SOCKET_IFNAME": "lo"}

import torch._dynamo  # noqa: F401  DDP imports it, which would take each rank seconds.
from torch.testing._internal.distributed import distributed_test

import symmem.torch

# What symmem says, in the tests that expect gloo's own words.
WORDING = {
    "test_barrier_timeout_full_group": "timeout.*barrier.*absent: ranks 1, 2",
    "test_barrier_timeout_group": "timeout.*barrier.*absent: global rank 2",
    "test_monitored_barrier_failure_order": "monitored_barrier.*absent: rank 2, rank 3",
    "test_monitored_barrier_gloo": r"monitored_barrier.*absent: rank 1 \[",
    "test_monitored_barrier_gloo_rank_0_timeout": r"monitored_barrier.*: rank 1, rank 2 \[",
    "test_monitored_barrier_gloo_subgroup": r"monitored_barrier.*absent: rank 1 \[",
    "test_monitored_barrier_wait_all_ranks": r"monitored_barrier.*absent: rank 1, .*rank 7 \[",
}


def suite_for(ranks: int) -> type[unittest.TestCase]:
    os.environ["WORLD_SIZE"] = str(ranks)
    tests = importlib.reload(distributed_test)
    tests.BACKEND = "symmem"

    class Suite(tests.TestDistBackend, tests.DistributedTest._DistTestBase):
        def setUp(self) -> None:
            super().setUp()
            self._start_processes(multiprocessing.get_context("fork").Process)

        def run_test(self, name: str, pipe: Any) -> None:
            # The group has been made. These tests ask the name only to choose a model on the CPU.
            if name.startswith("test_accumulate_gradients"):
                tests.BACKEND = "gloo"
            super().run_test(name, pipe)

        def assertRaisesRegex(self, kind: Any, pattern: Any, *rest: Any, **options: Any) -> Any:
            pattern = WORDING.get(self._testMethodName, pattern)
            return super().assertRaisesRegex(kind, pattern, *rest, **options)  # noqa: PT027

    return Suite


def main(names: list[str]) -> int:
    """Runs each test with the fewest of 3, 4 and 8 ranks that it takes."""
    symmem.torch.load_adapter()
    passed = failed = 0
    for ranks in (3, 4, 8):
        suite = suite_for(ranks)
        names = names or list(unittest.defaultTestLoader.getTestCaseNames(suite))
        result = unittest.TextTestRunner(verbosity=2).run(unittest.TestSuite(map(suite, names)))
        failures = len(result.errors) + len(result.failures)
        passed += result.testsRun - len(result.skipped) - failures
        failed += failures
        names = [test._testMethodName for test, why in result.skipped if "world size" in why]
        if not names:
            break
    print(f"{passed} passed, {failed} failed")
    return failed


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]) != 0)
