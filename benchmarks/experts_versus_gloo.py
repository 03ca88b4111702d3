"""Times a mixture of experts' dispatch and combine on the CPU: the router beside gloo, from Python.

    torchrun --standalone --nproc-per-node 4 benchmarks/experts_versus_gloo.py --json out.json

The exit status is 1 if a result is wrong.
"""

import argparse
import json
import os
import statistics
import sys
from collections.abc import Callable
from contextlib import closing
from functools import partial
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor

import symmem
import symmem.torch
from comparison import outputs
from comparison.arguments import positive
from comparison.gloo_experts import GlooExchange
from comparison.timing import of_slowest_rank, take_turns, time_calls

VERSION = 1  # Changes when a field is removed or changes its meaning.
METHOD = (
    "A call is a dispatch and a combine of bf16 tokens with their weights, around idle experts, "
    "into buffers made beforehand. Before each, off the clock, the tokens are written afresh with "
    "new routing and the same barrier lines the ranks up; after it, its output is checked. "
    "Contenders take turns of 10 calls, a call counts its slowest rank, and the figure is the "
    "median over calls. gloo's is the faster of two ways: with an exchange of counts, or padded."
)
TURN = 10
LAYOUTS = ["flat", "by_expert"]
HEADINGS = ["symmem", "symmetric", "gloo", "padded", "speed-up", "symmetric"]

Exchange = Callable[[Tensor, Tensor, Tensor], Tensor]  # Of the ids, the tokens and the weights.


def through_router(router: symmem.torch.Router, hidden: int, symmetric: bool) -> Exchange:
    """Peers read `symmetric` rows in place."""
    rows = torch.empty(router.max_rows, hidden, dtype=torch.bfloat16)
    if symmetric:
        rows = torch.from_dlpack(router.group.allocate(rows.nbytes).local(rows.dtype)).view_as(rows)
    result = torch.zeros(router.max_tokens, hidden, dtype=torch.bfloat16)

    def exchange(ids: Tensor, tokens: Tensor, weights: Tensor) -> Tensor:
        route, flat = router.route(ids), router.layout == "flat"
        router.dispatch(route, tokens, weights=weights if flat else None, out=rows)
        return router.combine(route, rows, None if flat else weights, out=result)

    return exchange


def measure(
    contenders: dict[str, Exchange], layout: str, count: int, arguments: argparse.Namespace
) -> dict[str, list[float]]:
    """Each contender's times in microseconds."""
    experts, top_k = arguments.experts, arguments.top_k
    # Small whole numbers, so that the order of a sum does not matter.
    source = torch.randint(-3, 4, (count, arguments.hidden)).bfloat16()
    tokens = torch.empty_like(source)

    def time_call(name: str) -> float:
        ids = torch.rand(count, experts).topk(top_k).indices.int()
        weights = torch.randint(1, 3, ids.shape).float()
        tokens.copy_(source)
        microseconds, result = time_calls(partial(contenders[name], ids, tokens, weights))
        owners = ids // (experts // dist.get_world_size())
        gains = weights.sum(1)
        if layout == "flat":
            gains = 1 + owners.sort().values.diff().count_nonzero(1)
        if not torch.equal(result, source * gains.bfloat16()[:, None]):
            sys.exit(f"{name} gave a wrong result on rank {dist.get_rank()}")
        result.fill_(torch.nan)
        return microseconds

    timers = {name: partial(time_call, name) for name in contenders}
    return of_slowest_rank(take_turns(timers, -(-arguments.calls // TURN), TURN))


def compare(gloo: Any, layout: str, count: int, arguments: argparse.Namespace) -> dict[str, Any]:
    sizes = {name: getattr(arguments, name) for name in ("experts", "top_k", "hidden")}
    router = symmem.torch.Router(gloo, "cpu", max_tokens=count, layout=layout, **sizes)
    with closing(router):
        contenders = {
            "symmem": through_router(router, arguments.hidden, symmetric=False),
            "symmem, symmetric rows": through_router(router, arguments.hidden, symmetric=True),
        }
        for name, padded in (("gloo", False), ("gloo, padded", True)):
            exchange = GlooExchange(gloo, tokens=count, padded=padded, **sizes)
            contenders[name] = getattr(exchange, layout)
        times = measure(contenders, layout, count, arguments)
    quartiles = {name: statistics.quantiles(values) for name, values in times.items()}
    return {"layout": layout, "tokens": count, **sizes, "quartiles_us": quartiles}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("--layouts", nargs="+", choices=LAYOUTS, default=LAYOUTS)
    add("--tokens", nargs="+", type=positive, default=[1, 16, 128], help="of each rank")
    add("--hidden", type=positive, default=7168)
    add("--experts", type=positive, default=256)
    add("--top-k", type=positive, default=8)
    add("--calls", type=positive, default=100, help="timed calls a point")
    add("--json", type=outputs.writable, help="where rank 0 writes all figures")
    arguments = parser.parse_args()
    if "RANK" not in os.environ:
        parser.error("start the ranks with torchrun or `symmem run -n RANKS -- python ...`")
    if arguments.experts % int(os.environ["WORLD_SIZE"]) != 0:
        parser.error("--experts must be a multiple of the ranks")
    if arguments.top_k > arguments.experts:
        parser.error("--top-k must be at most --experts")
    if arguments.hidden % 2 != 0:
        parser.error("--hidden must be even, since gloo's messages have int32 ids behind the bf16")
    return arguments


def main() -> None:
    arguments = parse_arguments()
    torch.set_grad_enabled(False)
    dist.init_process_group("symmem")  # gloo's own barrier lets ranks go too far apart.
    gloo = dist.new_group(backend="gloo")
    ranks, reports = dist.get_world_size(), dist.get_rank() == 0
    torch.manual_seed(dist.get_rank())
    if reports:
        print(f"{ranks} ranks, dispatch and combine, median microseconds")
        print(f"{'':10}{'tokens':>8}", *(f"{heading:>11}" for heading in HEADINGS))

    rows = []
    for layout in arguments.layouts:
        for count in arguments.tokens:
            rows.append(compare(gloo, layout, count, arguments))
            medians = [median for _, median, _ in rows[-1]["quartiles_us"].values()]
            columns = [f"{median:11.1f}" for median in medians]
            columns += [f"{min(medians[2:]) / ours:10.2f}x" for ours in medians[:2]]
            if reports:
                print(f"{layout:10}{count:8}", *columns, flush=True)

    if reports and arguments.json:
        document = {
            "format": "symmem-experts-versus-gloo",
            "version": VERSION,
            "method": METHOD,
            "ranks": ranks,
            "cpu": symmem.Device.cpu().properties.name,
            "versions": {"symmem": symmem.__version__, "pytorch": str(torch.__version__)},
            "results": rows,
        }
        outputs.replace(arguments.json, json.dumps(document, indent=1).encode() + b"\n")
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
