"""Mistakes, late ranks and dead ranks are errors that name the cause."""

import os
import signal
import subprocess
import sys
import time

import pytest
import torch
import torch.distributed as dist
import torch.distributed._symmetric_memory as symm_mem

from symmetric import group_that_may_fail, keep_calling, on_ranks, ops, settle, symmetric, world

MISTAKES = {
    "must be contiguous": lambda x, group: ops.two_shot_all_reduce_(x[::2], "sum", group),
    "median": lambda x, group: ops.one_shot_all_reduce(x, "median", group),
    "must have sizes": lambda x, group: ops.one_shot_all_reduce_out(x, "sum", group, x[:3] + 0),
    "does not divide": lambda x, group: ops.reduce_scatter_out(x, group, False, x[:3] + 0),
}


@on_ranks
@pytest.mark.parametrize("cause", MISTAKES)
def test_one_ranks_mistake_reaches_all(device, cause):
    with group_that_may_fail(device) as group:
        tensor = symmetric(torch.ones(10), device)
        symm_mem.rendezvous(tensor, group)
        settle(device)
        if dist.get_rank() == 1:
            with pytest.raises(ValueError, match=cause):
                MISTAKES[cause](tensor, group.group_name)
        else:
            with pytest.raises(dist.DistBackendError, match=f"aborted.*{cause}"):
                keep_calling(lambda: ops.one_shot_all_reduce(tensor, "sum", group.group_name))


@on_ranks
def test_sizes_that_differ_fail_the_rendezvous(device):
    with group_that_may_fail(device) as group:
        tensor = symm_mem.empty(10 + dist.get_rank() // 2, device=device)
        with pytest.raises(dist.DistBackendError, match=r"mismatch.*44 bytes"):
            symm_mem.rendezvous(tensor, group)


@on_ranks
@pytest.mark.parametrize("types", [(torch.float16, torch.bfloat16), (torch.int16, torch.uint16)])
def test_types_of_one_width_that_differ_fail_an_all_gather(device, types):
    with group_that_may_fail(device) as group:
        dtype = types[dist.get_rank() % 2]
        part, whole = (torch.empty(count, dtype=dtype, device=device) for count in (8, 24))
        with pytest.raises(dist.DistBackendError, match="mismatch"):
            keep_calling(lambda: ops.multimem_all_gather_out(part, group.group_name, whole))


@pytest.mark.gpu
@on_ranks
def test_the_work_behind_a_failed_call_waits_for_the_next_call_to_raise():
    world("cuda")
    group = dist.new_group()
    handle = symm_mem.rendezvous(symm_mem.empty(1, device="cuda"), group)
    settle("cuda")
    if handle.rank == 0:
        handle.wait_signal(1, timeout_ms=100)
        time.sleep(1)
        assert not torch.cuda.current_stream().query()
        with pytest.raises(dist.DistBackendError, match="timeout"):
            handle.barrier()
    settle("cuda")
    dist.destroy_process_group(group)


@on_ranks
def test_a_signal_that_never_comes_times_out(device):
    with group_that_may_fail(device) as group:
        handle = symm_mem.rendezvous(symm_mem.empty(1, device=device), group)
        settle(device)
        timeout_ms = 100 if handle.rank == 0 else 60_000
        with pytest.raises(dist.DistBackendError, match=r"waited (0\.1 s|100 ms) for rank 2"):
            keep_calling(lambda: handle.wait_signal(2, timeout_ms=timeout_ms))
    assert torch.ones(2, device=device).sum().item() == 2  # No kernel has trapped.


@on_ranks
def test_bad_arguments_to_local_calls_only_throw(device):
    group = world(device)
    handle = symm_mem.rendezvous(symm_mem.empty(1, device=device), group)
    words = torch.ones(4, dtype=torch.int32, device=device).view(torch.uint32)
    square = torch.ones(4, 4, device=device)
    for cause, call in {
        "3 is not a rank": lambda: handle.put_signal(3),
        "-1 is not a rank": lambda: handle.wait_signal(-1),
        "no channel 768": lambda: handle.barrier(channel=768),
        "no channel -1": lambda: handle.barrier(channel=-1),
        "cannot multiply": lambda: ops._async_input_mm(square, square[:3], words, 0),
        "3 equal chunks": lambda: ops._async_input_mm(square, square, words[:3], 0),
        "a_chunk_pivot": lambda: ops._async_input_mm(square, square, words, 4),
        "not on 'tpu'": lambda: world("tpu"),
    }.items():
        with pytest.raises(ValueError, match=cause):
            call()
    for cause, call in {
        "exceeded the numel": lambda: ops.memset32_(words, 2, 0, 3),
        "or equal to 0, not -1": lambda: ops.stream_write_value32_(words, -1, 0),
        "not 4294967296": lambda: ops.stream_write_value32_(words, 0, 1 << 32),
        "uint32 tensor": lambda: ops.memset32_(square, 0, 0, 1),
    }.items():
        with pytest.raises(RuntimeError, match=cause):
            call()
    handle.barrier()
    assert words.tolist() == [1] * 4


@on_ranks
@pytest.mark.skipif(not torch.backends.cuda.is_built(), reason="needs PyTorch's CUDA back end")
def test_selecting_after_the_first_use_is_refused():
    world("cpu")
    symm_mem.empty(1, device="cpu")
    with pytest.raises(RuntimeError, match="before the first use"):
        world("cuda")


@on_ranks
def test_a_chunk_that_never_comes_times_out():
    world("cpu")
    square = torch.ones(2, 2)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SYMMEM_TIMEOUT", "50ms")
        with pytest.raises(dist.DistBackendError, match="timeout"):
            ops._async_input_mm(square, square, torch.tensor([1, 0], dtype=torch.uint32), 0)


@on_ranks
def test_a_forked_child_cannot_signal_for_its_parent():
    group = world("cpu")
    handle = symm_mem.rendezvous(symm_mem.empty(1, device="cpu"), group)
    if (child := os.fork()) == 0:
        try:
            handle.put_signal(handle.rank)
        except RuntimeError as error:
            os._exit(0 if "forked" in str(error) else 1)
        finally:
            os._exit(1)
    assert os.waitpid(child, 0)[1] == 0
    assert not handle.get_signal_pad(handle.rank, dtype=torch.int32).any()


@on_ranks
def test_time_spent_stopped_is_not_time_spent_waiting():
    with group_that_may_fail("cpu") as group:
        handle = symm_mem.rendezvous(symm_mem.empty(1, device="cpu"), group)
        waiter = torch.tensor(os.getpid())
        dist.broadcast(waiter, 0)
        if handle.rank == 0:
            handle.wait_signal(1, timeout_ms=2500)
        elif handle.rank == 1:
            for action, pause in (signal.SIGSTOP, 0.2), (signal.SIGCONT, 2.5):
                time.sleep(pause)
                os.kill(waiter.item(), action)
            time.sleep(0.2)
            handle.put_signal(0)


def outlive_rank_one(path, rank, device, call):
    """Without torchrun, which would end one rank when the other dies."""
    import symmem.torch  # noqa: F401

    backend = "gloo" if call == "barrier" else "symmem"
    dist.init_process_group(backend, init_method=f"file://{path}", rank=rank, world_size=2)
    group = world(device)
    tensor = symm_mem.empty(1, device=device)
    handle = symm_mem.rendezvous(tensor, group) if call == "barrier" else None
    settle(device)
    if rank == 1:
        time.sleep(0.2)  # Rank 0 leaves the barrier first.
        os.kill(os.getpid(), signal.SIGKILL)
    (handle or symm_mem.rendezvous(tensor, group)).barrier()
    torch.cuda.synchronize()  # A GPU's call has only been queued. This must not return.


def start(*arguments):
    command = [sys.executable, __file__, *map(str, arguments)]
    environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo", "SYMMEM_HOLD_TIMEOUT": "1s"}
    environment["CUDA_MPS_PIPE_DIRECTORY"] = str(arguments[0].parent)  # A rank ends in mid-kernel.
    return subprocess.Popen(command, env=environment, stderr=subprocess.PIPE, text=True)


@pytest.mark.parametrize("call", ["barrier", "rendezvous"])
def test_a_dead_rank_ends_a_call_long_before_its_deadline(device, call, tmp_path):
    survivor, victim = (start(tmp_path / "store", rank, device, call) for rank in range(2))
    try:
        _, report = survivor.communicate(timeout=240)  # The victim is not reaped before this.
        victim.communicate(timeout=60)
    finally:
        survivor.kill()
        victim.kill()
    assert (survivor.returncode, victim.returncode) == (1, -signal.SIGKILL), report
    assert "rank 1" in report
    assert ("DistBackendError" in report) == (device == "cpu" or call == "rendezvous")
    assert "peer_lost" in report


if __name__ == "__main__":
    outlive_rank_one(sys.argv[1], int(sys.argv[2]), *sys.argv[3:])
