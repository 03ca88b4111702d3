"""`Group.capture`, around CUDA graph captures."""

import numpy as np
import pytest

import symmem
from ranks import on_each, raises, thread_ranks


def test_on_the_host_it_does_nothing() -> None:
    group = thread_ranks(2)[0]  # The other rank never comes.
    with group.capture() as scope, group.capture():
        pass
    assert (scope.shared, scope.staged, scope.reason) == (0, 0, None)
    with pytest.raises(KeyError), group.capture():
        raise KeyError
    assert group.status() is None


def test_a_scope_is_open_once_at_a_time_and_needs_its_group(alone: symmem.Group) -> None:
    scope = alone.capture()
    with scope, raises("invalid_argument", "open already"):
        scope.__enter__()
    with raises("invalid_argument", "not open"):
        scope.add_heap(1 << 30, 1 << 20)
    alone.close()
    with raises("invalid_argument", "closed"):
        scope.__enter__()


@pytest.mark.gpu
@pytest.mark.parametrize("pinned", [False, True])
def test_a_graph_uses_tensors_in_place_if_they_can_be_shared(pinned: bool) -> None:
    torch = pytest.importorskip("torch")
    groups = thread_ranks(2, "cuda:0")
    count = 1 << 18
    memories = [
        group.device.allocate(4 * count, "pinned_host" if pinned else "device") for group in groups
    ]
    inputs = [torch.zeros(count, dtype=torch.int32, device="cuda:0") for _ in groups]
    streams = [torch.cuda.Stream() for _ in groups]
    graphs = [torch.cuda.CUDAGraph() for _ in groups]
    scopes = [group.capture().__enter__() for group in groups]
    for group, source, memory, stream, graph in zip(
        groups, inputs, memories, streams, graphs, strict=True
    ):
        with torch.cuda.graph(graph, stream=stream):
            group.all_reduce(source, memory.view("int32"), kernel="two_shot_bulk", stream=stream)
    on_each(groups, lambda group: scopes[group.rank].__exit__(None, None, None))

    for scope in scopes:
        assert (scope.shared, scope.staged) == ((1, 1) if pinned else (2, 0))
        assert "page-locked" in str(scope.reason) if pinned else scope.reason is None
    for source in inputs:
        source.random_(1 << 20)
    expected = (inputs[0] + inputs[1]).cpu()
    for stream, graph in zip(streams, graphs, strict=True):
        with torch.cuda.stream(stream):
            graph.replay()
    on_each(groups, lambda group: group.synchronize(streams[group.rank]))
    for memory in memories:
        view = memory.view("int32")  # PyTorch does not import pinned memory.
        found = torch.tensor(np.from_dlpack(view)) if pinned else torch.from_dlpack(view).cpu()
        assert torch.equal(found, expected)
