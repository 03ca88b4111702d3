"""FlashInfer and vLLM as contenders, each at the setting that wins its heat."""

from collections.abc import Callable, Iterable
from dataclasses import replace

from comparison.sizes import BF16_BYTES
from flashinfer_comparison.launcher import Launcher, Operands
from flashinfer_comparison.problems import Chain, Norm, Outcome, Reducer, Sum
from flashinfer_comparison.settings import Choices, Kernel, Launch, Setting, suits_a_chain
from flashinfer_comparison.watchdog import Watchdog
from pytorch_comparison.contenders import Contender, Point
from pytorch_comparison.sections import EPSILON
from pytorch_comparison.workspace import Workspace

HEAT_CALLS = 16
HEAT_REPEATS = 3
# Few calls are queued around a replay here, and the host needs about 0.1 ms for them.
HEAD_START_CYCLES = 300_000


class Peers:
    def __init__(
        self, space: Workspace, launcher: Launcher, share: int, watchdog: Watchdog
    ) -> None:
        self.space = space
        self.launcher = launcher
        self.watchdog = watchdog
        self.choices = Choices(space.ranks, share, launcher.trtllm_max_threads)
        self.rejected: list[str] = []  # Settings that failed or gave a wrong value in a heat.
        self._rankings: dict[tuple[object, ...], list[Setting]] = {}

    def contenders(self, problem: Sum, dependent: bool, calls: int) -> list[Contender]:
        """Collective."""
        rankings = {
            "FlashInfer": self._trtllm(problem, dependent),
            "FlashInfer PCIe": self._sums_only(problem, dependent, self.choices.pcie_sums),
            "vLLM": self._sums_only(problem, dependent, self.choices.vllm_sums),
        }
        return [
            self._contender(name, problem, ranking[0], calls)
            for name, ranking in rankings.items()
            if ranking
        ]

    def _trtllm(self, problem: Sum, dependent: bool) -> list[Setting]:
        if isinstance(problem, Chain):
            ranking = self._trtllm(Norm(self.space, *problem.shape), dependent)
            return list(filter(suits_a_chain, ranking))
        if isinstance(problem, Norm):
            settings = self.choices.fused_norms(*problem.shape)
        else:
            settings = self.choices.trtllm_sums(problem.bytes)
        return self._heat(problem, self.choices.dependent(settings) if dependent else settings)

    def _sums_only(
        self, problem: Sum, dependent: bool, settings: Callable[[int], Iterable[Setting]]
    ) -> list[Setting]:
        """Dependent launch applies only to the norm that follows these kernels."""
        plain = Sum(self.space, (problem.bytes // BF16_BYTES,))
        launch = Launch.DEPENDENT if dependent else Launch.SERIAL
        return [replace(s, launch=launch) for s in self._heat(plain, settings(problem.bytes))]

    def _heat(self, problem: Sum, candidates: Iterable[Setting]) -> list[Setting]:
        """Those that give the right answer, the fastest first. All ranks get the same order."""
        settings = list(candidates)
        key = (problem.shape, *settings)
        if key not in self._rankings:
            norm = isinstance(problem, Norm)
            entrants = [self._contender(s.describe(norm), problem, s, HEAT_CALLS) for s in settings]
            point = Point(
                f"a heat of {problem.shape}", problem.bytes, HEAT_CALLS, entrants, HEAD_START_CYCLES
            )
            times = {}
            results = self.watchdog.measure(point, HEAT_REPEATS)
            for setting, result in zip(settings, results, strict=True):
                if result.time_us is None:
                    self.rejected.append(f"{result.name}, on {problem.shape}: {result.failure}")
                else:
                    times[setting] = result.time_us
            self._rankings[key] = sorted(times, key=times.__getitem__)
        return self._rankings[key]

    def _contender(self, name: str, problem: Sum, setting: Setting, calls: int) -> Contender:
        return Contender(name, False, lambda: problem.calls(self._reducer(problem, setting), calls))

    def _reducer(self, problem: Sum, setting: Setting) -> Reducer:
        is_vllm = setting.kernel in (Kernel.VLLM_ONE_STAGE, Kernel.VLLM_TWO_STAGE)
        memory = self.launcher.registered_input if is_vllm else self.space.ordinary_input
        source, output = problem.shaped(memory), problem.shaped(self.space.ordinary_output)
        operands = Operands(
            input=source.data_ptr(), output=output.data_ptr(), elements=problem.count
        )
        results, running_residual = [output], None
        if isinstance(problem, Norm):
            results.insert(0, problem.shaped(self.space.ordinary_output, 1))
            operands.residual = problem.residual.data_ptr()
            operands.weight = problem.weight.data_ptr()
            operands.residual_out = results[0].data_ptr()
            operands.hidden, operands.epsilon = problem.shape[-1], EPSILON
            running_residual = None if setting.has_norm else results[0]
        launch = self.launcher.bind(setting, operands)
        kernel = setting.describe(isinstance(problem, Norm))

        def call() -> Outcome:
            launch()
            return results, kernel

        return Reducer(source, call, running_residual=running_residual)
