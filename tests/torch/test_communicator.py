"""The communicator for inference engines."""

import gc
import time
from contextlib import closing, contextmanager
from datetime import timedelta
from functools import cache, partial

import pytest
import torch
import torch.distributed as dist
from torch.autograd import forward_ad
from torch.fx.experimental.proxy_tensor import make_fx

from samples import assert_same, sample
from symmetric import captured, group_that_may_fail, keep_calling, on_ranks, settle, summands

pytestmark = on_ranks

EPSILON = 1e-5


def make(device, group=None, **options):
    import symmem.torch

    return symmem.torch.Communicator(group or dist.group.WORLD, device, **options)


communicator = cache(make)


def norm_case(shape, dtype, device, key=0):
    """The operands, the exact new residual, and the norm in fp64."""
    mine, total = summands(shape, dtype, key)
    residual, weight = sample(50 + key, shape, dtype), sample(60, shape[-1:], dtype)
    new_residual = total + residual
    norm = torch.rms_norm(new_residual.double(), shape[-1:], weight.double(), EPSILON)
    return [tensor.to(device) for tensor in (mine, residual, weight)], new_residual, norm


def assert_rounded(actual, exact):
    kind = torch.finfo(actual.dtype)
    torch.testing.assert_close(
        actual.cpu().double(),
        exact.clamp(kind.min, kind.max),
        rtol=kind.eps / 2 + 2e-5,
        atol=kind.smallest_normal * kind.eps / 2,
    )


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16, torch.float32, torch.int32])
def test_all_reduce(device, dtype):
    for shape in [(), (0, 8), (1, 8192), (37, 4099)]:
        mine, total = summands(shape, dtype)
        tensor = mine.to(device, copy=True)
        assert communicator(device).should_use(tensor)
        assert_same(communicator(device).all_reduce(tensor), total)
        assert_same(tensor, mine)


def test_names_its_last_kernel(device):
    with closing(make(device)) as fresh:
        assert fresh.last_kernel is None
        fresh.all_reduce(torch.ones(8, device=device))
        assert fresh.last_kernel == (
            "one_shot_ll" if fresh.device.type == "cuda" else "one_shot_staged"
        )


def test_ranks_may_differ_in_strides(device):
    mine, total = summands((6, 10))
    tensor = mine.to(device)
    if dist.get_rank() == 1:
        tensor = tensor.t().contiguous().t()
    assert_same(communicator(device).all_reduce(tensor), total)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32])
@pytest.mark.parametrize("shape", [(1, 8192), (2, 9, 770)])
@pytest.mark.parametrize("scale", [None, 0.01])
def test_fused_norm(device, dtype, shape, scale):
    operands, new_residual, norm = norm_case(shape, dtype, device)
    before = [tensor.clone() for tensor in operands]
    scales = [] if scale is None else [torch.tensor(scale, device=device)]

    residual, output = communicator(device).all_reduce_rms_norm(*operands, EPSILON, *scales)

    assert_same(residual, new_residual)
    assert output.dtype == (torch.float8_e4m3fn if scales else dtype)
    assert_rounded(output, norm / (scale or 1))
    assert all(map(torch.equal, operands, before))


def assert_quantized(values, scales, norm, quantization):
    """`scales` is a plain matrix."""
    norm, scales = norm.flatten(0, -2), scales.cpu().double()
    groups = norm.unflatten(1, (scales.size(1), -1))
    largest = groups.abs().amax(2)
    scaled = (groups / scales.unsqueeze(2)).flatten(1)
    if quantization == "nvfp4":
        assert values.dtype == torch.float4_e2m1fn_x2
        assert_rounded(scales.to(torch.float8_e4m3fn), largest / 6)
        pairs = values.view(torch.uint8).cpu().flatten(0, -2)
        codes = torch.stack([pairs & 15, pairs >> 4], 2).flatten(1)
        numbers = torch.tensor([0, 0.5, 1, 1.5, 2, 3, 4, 6])
        numbers = torch.cat([numbers, -numbers])
        least_error = (scaled.unsqueeze(2) - numbers).abs().amin(2)
        assert ((scaled - numbers[codes.long()]).abs() <= least_error + 1e-4).all()
    else:
        exact = largest / 448
        wanted = exact.log2().ceil().exp2() if quantization.endswith("pow2") else exact
        torch.testing.assert_close(scales, wanted, rtol=2e-5, atol=0)
        assert_rounded(values.flatten(0, -2), scaled)


@pytest.mark.parametrize(
    ("quantization", "columns"), [("fp8_per_token", 1), ("fp8_per_128", 3), ("fp8_per_128_pow2", 3)]
)
def test_dynamic_fp8(device, quantization, columns):
    operands, new_residual, norm = norm_case((2, 3, 384), torch.bfloat16, device)
    for options, strides in [
        ({}, (columns, 1)),
        ({"scale_layout": "column_major"}, (1, 6)),
        ({"scale_layout": "column_major", "column_alignment": 4}, (1, 8)),
    ]:
        residual, values, scales = communicator(device).all_reduce_rms_norm_quantized(
            *operands, EPSILON, quantization, **options
        )
        assert_same(residual, new_residual)
        assert (values.shape, scales.shape, scales.stride()) == (norm.shape, (6, columns), strides)
        assert_quantized(values, scales, norm, quantization)


def test_nvfp4(device):
    operands, new_residual, norm = norm_case((131, 208), torch.bfloat16, device)
    call = partial(communicator(device).all_reduce_rms_norm_quantized, *operands, EPSILON, "nvfp4")
    scale = torch.tensor(0.125, device=device)
    residual, values, scales = call(scale=scale)
    assert_same(residual, new_residual)
    assert_quantized(values, scales, norm / 0.125, "nvfp4")

    _, _, swizzled = call(scale=scale, scale_layout="swizzled")
    assert swizzled.shape == (256, 16)
    padded = torch.nn.functional.pad(scales.view(torch.uint8).cpu(), (0, 3, 0, 125))
    tiles = padded.view(2, 4, 32, 4, 4).permute(0, 3, 2, 1, 4)
    assert_same(swizzled.view(torch.uint8).flatten(), tiles.flatten())


def test_scaled_mm_takes_the_scales_of_tokens(device):
    operands, _, norm = norm_case((16, 256), torch.bfloat16, device)
    _, values, scales = communicator(device).all_reduce_rms_norm_quantized(
        *operands, EPSILON, "fp8_per_token"
    )
    identity = torch.eye(256, device=device).to(values.dtype).t()
    ones = torch.ones(1, 256, device=device)
    product = torch._scaled_mm(values, identity, scales, ones, out_dtype=torch.bfloat16)
    torch.testing.assert_close(product.cpu().double(), norm, rtol=0.07, atol=1e-3)


@pytest.mark.parametrize(
    ("quantization", "layout"),
    [("fp8_per_token", "row_major"), ("fp8_per_128", "column_major"), ("nvfp4", "swizzled")],
)
def test_compiled_quantization(device, quantization, layout):
    reducer = communicator(device)

    def layer(*operands):
        return reducer.all_reduce_rms_norm_quantized(
            *operands, EPSILON, quantization, scale_layout=layout, column_alignment=4
        )

    compiled = torch.compile(layer, fullgraph=True, dynamic=True)
    for tokens in (3, 130):
        operands, _, _ = norm_case((tokens, 272), torch.bfloat16, device, key=tokens)
        for actual, eager in zip(compiled(*operands), layer(*operands), strict=True):
            assert (actual.dtype, actual.stride()) == (eager.dtype, eager.stride())
            bits = torch.uint8 if actual.element_size() == 1 else actual.dtype
            assert torch.equal(actual.view(bits), eager.view(bits))


@pytest.mark.parametrize("call", ["all_reduce", "all_reduce_rms_norm"])
def test_a_backward_pass_is_refused(device, call):
    (tensor, residual, weight), _, _ = norm_case((2, 8), torch.float32, device)
    tensor.requires_grad_()
    if call == "all_reduce":
        result = communicator(device).all_reduce(2 * tensor)
    else:
        _, result = communicator(device).all_reduce_rms_norm(2 * tensor, residual, weight, EPSILON)
    with pytest.raises(RuntimeError, match=f"derivative for symmem::{call} is not implemented"):
        (result + tensor).sum().backward()


def test_a_lazily_negated_tensor_counts_with_its_sign(device):
    mine, total = summands((5,))
    assert_same(communicator(device).all_reduce((-mine).to(device)._neg_view()), total)


def test_forward_mode_is_refused(device):
    tensor = torch.ones(3, device=device)
    with forward_ad.dual_level(), pytest.raises(NotImplementedError, match="forward mode"):
        communicator(device).all_reduce(forward_ad.make_dual(tensor, tensor))


def test_a_module_can_infer_with_its_parameter_as_the_weight(device):
    (tensor, residual, weight), new_residual, norm = norm_case((2, 8), torch.float32, device)
    with torch.inference_mode():
        operands = tensor, residual, torch.nn.Parameter(weight)
        results = communicator(device).all_reduce_rms_norm(*operands, EPSILON)
    assert_same(results[0], new_residual)
    assert_rounded(results[1], norm)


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


def test_the_profiler_shows_the_call(device):
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
        communicator(device).all_reduce(torch.ones(5, device=device))
    assert "symmem::all_reduce" in {event.name for event in profile.events()}


@pytest.mark.parametrize("mistake", ["must be dense", "no tensor of type", "must have sizes"])
def test_a_bad_argument_fails_the_peers_too(device, mistake):
    tensor = torch.ones(2, 8, device=device)
    with group_that_may_fail(device) as group, closing(make(device, group)) as failing:
        if dist.get_rank() == 1:
            call = {
                "must be dense": lambda: failing.all_reduce(tensor.to_sparse()),
                "no tensor of type": lambda: failing.all_reduce(tensor.bool()),
                "must have sizes": lambda: failing.all_reduce_rms_norm(tensor, tensor, tensor, 1),
            }[mistake]
            with pytest.raises(ValueError, match=mistake):
                call()
        with pytest.raises(dist.DistBackendError, match=mistake):
            keep_calling(failing.check)
        settle(device)


def test_set_up_has_a_deadline_and_can_be_tried_again():
    group = dist.new_group()
    if dist.get_rank() == 0:
        with pytest.raises(dist.DistBackendError, match="waited 200 ms for rank 1"):
            make("cpu", group, timeout=0.2)
    dist.barrier()
    calls = group._get_sequence_number_for_group()
    mine, total = summands((5,))
    with closing(make("cpu", group)) as second:
        assert_same(second.all_reduce(mine), total)
    assert group._get_sequence_number_for_group() == calls


@pytest.mark.gpu
@pytest.mark.parametrize("in_a_graph", [False, True])
def test_a_call_waits_for_the_last_ones_stream(in_a_graph):
    """Only rank 0's first stream is late, so without an order its peers would see a mismatch."""
    reducer, side = communicator("cuda"), torch.cuda.Stream()
    (first, first_total), (second, second_total) = summands((8,)), summands((24,), key=1)
    first, second = first.cuda(), second.cuda()

    def calls():
        side.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(side):
            torch.cuda._sleep(200_000_000 if dist.get_rank() == 0 else 1)
            early = reducer.all_reduce(first)
        late = reducer.all_reduce(second)
        torch.cuda.current_stream().wait_stream(side)
        return early, late

    if in_a_graph:
        graph, results = captured(calls)
        graph.replay()
    else:
        calls()  # Loads the kernels, which would wait for the GPU.
        results = calls()
    assert_same(results[0], first_total)
    assert_same(results[1], second_total)
    reducer.check()


def test_should_use_and_close(device):
    small = make(device, max_bytes=64)
    tensor = torch.ones(16, device=device)
    assert not small.disabled
    assert small.should_use(tensor)
    for other in (tensor.double(), tensor.bool(), tensor.to("meta"), tensor[:2].to_sparse()):
        assert not small.should_use(other)
    settle(device)
    small.close()
    small.close()
    assert small.disabled
    assert not small.should_use(tensor)
    for call in (lambda: small.all_reduce(tensor), small.check, lambda: small.last_kernel):
        with pytest.raises(ValueError, match="closed"):
            call()


@pytest.mark.ranks(machines="1,2")
def test_ranks_that_cannot_share_memory_are_disabled():
    apart = make("cpu")
    assert apart.disabled
    assert "one machine" in apart.disabled_reason
    assert not apart.should_use(torch.ones(1))
    apart.close()


@pytest.mark.parametrize("fault", ["timeout", "mismatch"])
def test_faults(device, fault):
    def call_and_check(count):
        failing.all_reduce(torch.ones(count, device=device))
        for _ in range(1200):
            failing.check()
            time.sleep(0.05)

    timeout = timedelta(seconds=5 if fault == "timeout" else 120)  # It bounds set-up too.
    with (
        group_that_may_fail(device) as group,
        closing(make(device, group, timeout=timeout)) as failing,
    ):
        settle(device)
        if fault == "mismatch" or dist.get_rank() != 2:
            with pytest.raises(dist.DistBackendError, match=fault):
                call_and_check(8 + dist.get_rank() // 2)
        settle(device)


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


def test_suspend_and_resume(device):
    mine, total = summands((128, 8192))
    tensor = mine.to(device)
    with closing(make(device)) as reducer:
        if device == "cuda":
            with reducer.capture():
                graph, replayed = captured(lambda: reducer.all_reduce(tensor))
        held = reducer.memory_usage().held
        reducer.suspend()
        assert reducer.memory_usage().held < held
        with pytest.raises(ValueError, match="suspended"):
            reducer.all_reduce(tensor)
        reducer.resume()
        if device == "cuda":
            replayed.fill_(torch.nan)
            graph.replay()
            assert_same(replayed, total)
        assert_same(reducer.all_reduce(tensor), total)


def test_statistics(device):
    with closing(make(device)) as reducer:
        for _ in range(3):
            reducer.all_reduce(torch.ones(8, device=device))
        settle(device)
        assert [row.calls for row in reducer.statistics().collectives] == [3]
