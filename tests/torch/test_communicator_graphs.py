"""The communicator under tracers, torch.compile and CUDA graphs."""

import gc
from contextlib import contextmanager

import pytest
import torch
import torch.distributed as dist
from torch.fx.experimental.proxy_tensor import make_fx

from communicators import EPSILON, assert_rounded, communicator, make, norm_case
from samples import assert_same
from symmetric import captured, on_ranks, summands

pytestmark = on_ranks


@pytest.mark.parametrize("tracer", ["make_fx", "symbolic make_fx", "jit.trace", "export"])
def test_a_trace_holds_the_call(device, tracer):
    """An eager call skips the dispatcher, but not when something is listening there."""
    if tracer == "jit.trace" and not hasattr(torch.jit, "trace"):
        pytest.skip("this PyTorch no longer has it")
    reducer = communicator(device)

    class Layer(torch.nn.Module):
        def forward(self, tensor):
            return reducer.all_reduce(tensor)

    example = torch.ones(5, device=device)
    traced = {
        "make_fx": lambda: make_fx(Layer())(example),
        "symbolic make_fx": lambda: make_fx(Layer(), tracing_mode="symbolic")(example),
        "jit.trace": lambda: torch.jit.trace(Layer(), example, check_trace=False),
        "export": lambda: torch.export.export(Layer(), (example,)).module(),
    }[tracer]()
    mine, total = summands((5,))
    assert_same(traced(mine.to(device)), total)


def test_compiled(device):
    """Inductor, with a number of tokens that changes. Only rank 0 uses the first sum."""
    reducer, first = communicator(device), dist.get_rank() == 0

    @torch.compile(fullgraph=True, dynamic=True)
    def layer(tensor, residual, weight):
        assert reducer.should_use(tensor)
        plain = reducer.all_reduce(tensor)
        fused = reducer.all_reduce_rms_norm(tensor, residual, weight, EPSILON)
        return (plain if first else None), *fused

    for tokens in (3, 8):
        operands, new_residual, norm = norm_case((tokens, 256), torch.bfloat16, device, key=tokens)
        plain, residual, output = layer(*operands)
        assert_same(residual, new_residual)
        assert_rounded(output, norm)
        if first:
            assert_same(plain, summands((tokens, 256), torch.bfloat16, key=tokens)[1])


@pytest.mark.gpu
@pytest.mark.parametrize("by", ["torch.cuda.graph", "torch.compile"])
def test_captured(by):
    reducer = communicator("cuda")
    operands, _, _ = norm_case((4, 8192), torch.bfloat16, "cuda")

    def layer(tensor, residual, weight):
        fused = reducer.all_reduce_rms_norm(tensor, residual, weight, EPSILON)
        return reducer.all_reduce(tensor) * 2, *fused

    if by == "torch.compile":
        compiled = torch.compile(layer, fullgraph=True, mode="reduce-overhead")
    else:
        with reducer.capture():
            graph, results = captured(lambda: layer(*operands))

    for turn in range(1, 5):
        fresh, new_residual, norm = norm_case((4, 8192), torch.bfloat16, "cuda", key=turn)
        if by == "torch.compile":
            results = compiled(*fresh)
        else:
            torch._foreach_copy_(operands, fresh)
            graph.replay()
        total = summands((4, 8192), torch.bfloat16, key=turn)[1]
        assert_same(results[0], total * 2)
        assert_same(results[1], new_residual)
        assert_rounded(results[2], norm)
        assert_same(reducer.all_reduce(fresh[0]), total)
    reducer.check()
    if by == "torch.compile":
        assert not torch._dynamo.utils.counters["inductor"]["cudagraph_skips"]


@contextmanager
def expandable_segments(enabled):
    """Memory that is cached or in use keeps its kind, but a graph has a pool of its own."""
    configure = torch._C._accelerator_setAllocatorSettings
    configure(f"expandable_segments:{enabled}")
    try:
        yield
    finally:
        configure("expandable_segments:False")


def is_expandable(tensor):
    return any(
        segment["is_expandable"]
        for segment in torch.cuda.memory_snapshot()
        if 0 <= tensor.data_ptr() - segment["address"] < segment["total_size"]
    )


@pytest.mark.gpu
@pytest.mark.parametrize("expandable", [False, True])
def test_captured_tensors_are_used_in_place(expandable):
    """Graphs share a pool, as an engine's do. The first summand spans two allocations."""
    reducer, pool = communicator("cuda"), torch.cuda.graph_pool_handle()
    shapes = [(256, 8192), (128, 8192)]
    operands = [norm_case(shape, torch.bfloat16, "cuda")[0] for shape in shapes]
    graphs, results = [torch.cuda.CUDAGraph() for _ in shapes], []

    def layer(tensor, residual, weight):
        skip = (19 << 20) // tensor.element_size()  # An expandable segment grows by 20 MiB.
        summand = tensor.new_empty(skip + tensor.numel())[skip:].view_as(tensor).copy_(tensor)
        fused = reducer.all_reduce_rms_norm(summand, residual, weight, EPSILON)
        return reducer.all_reduce(summand), *fused

    def check_replay(index, key):
        fresh, new_residual, norm = norm_case(shapes[index], torch.bfloat16, "cuda", key=key)
        torch._foreach_copy_(operands[index], fresh)
        for result in results[index]:
            result.fill_(torch.nan)
        graphs[index].replay()
        assert_same(results[index][0], summands(shapes[index], torch.bfloat16, key=key)[1])
        assert_same(results[index][1], new_residual)
        assert_rounded(results[index][2], norm)

    with expandable_segments(expandable), reducer.capture() as report:
        for graph, inputs in zip(graphs, operands, strict=True):
            layer(*inputs)
            gc.collect()
            with torch.cuda.graph(graph, pool=pool):
                results.append(layer(*inputs))
        check_replay(1, key=1)

    assert is_expandable(results[0][0]) == expandable
    assert (report.staged, report.reason) == (0, None)
    assert report.shared >= 2 * len(shapes)
    for index in range(len(shapes)):
        check_replay(index, key=2)
    reducer.check()


@pytest.mark.gpu
@pytest.mark.parametrize("who", ["all ranks", "one rank"])
def test_an_exception_leaves_a_captures_graphs_staged(who):
    reducer = communicator("cuda")
    mine, total = summands((128, 8192))
    tensor, made = mine.cuda(), []
    raises = who == "all ranks" or dist.get_rank() == 1

    def capture():
        with reducer.capture():
            made.extend(captured(lambda: reducer.all_reduce(tensor)))
            if raises:
                raise KeyError("the body")

    error, text = (KeyError, "the body") if raises else (dist.DistBackendError, "rank 1")
    with pytest.raises(error, match=text):
        capture()
    graph, result = made
    graph.replay()
    assert_same(result, total)
    reducer.check()


def test_capture_with_nothing_to_share(device):
    with communicator(device).capture() as outer, communicator(device).capture():
        mine, total = summands((128, 8192))
        assert_same(communicator(device).all_reduce(mine.to(device)), total)
    assert (outer.shared, outer.staged, outer.reason) == (0, 0, None)

    closed = make(device)
    with closed.capture():
        closed.close()
    with closed.capture():
        pass
