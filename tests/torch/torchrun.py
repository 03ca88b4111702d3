"""A job under real torchrun, whose ranks run the functions that a test sends them.

torchrun runs this file as each rank.
"""

import os
import pickle
import signal
import socket
import subprocess
import sys
import tempfile
import time
import traceback
from collections.abc import Callable
from contextlib import suppress
from datetime import timedelta
from multiprocessing.connection import Connection, wait
from pathlib import Path
from typing import Any, NoReturn

import pytest

DEADLINE_SECONDS = 240
SKIPPED = 77
GROUP_TIMEOUT = timedelta(seconds=120)


class Job:
    """`size` ranks, each with a default process group. On "cuda" each has selected its GPU.

    `machines`, such as "1,2", spreads them over network namespaces with a torchrun in each.
    """

    def __init__(
        self,
        size: int,
        backend: str,
        device: str,
        machines: str = "",
        variables: dict[str, str] | None = None,
    ) -> None:
        self.closed = False
        # Killing a process in mid-kernel can take the MPS server with it, so GPU ranks get time to
        # notice that one has failed.
        self._grace = 15 if device == "cuda" else 0
        self._folder = tempfile.TemporaryDirectory(prefix="symmem-")
        self._log = Path(self._folder.name, "log")
        self._ranks: list[Connection] = []
        address = str(Path(self._folder.name, "socket"))
        command = [sys.executable, "-m", "torch.distributed.run", f"--nproc-per-node={size}"]
        command += ["--standalone", "--local-addr=127.0.0.1"]
        if machines:
            command = [str(Path(__file__).parents[1] / "islands" / "torchrun"), machines]
        command += [__file__, address, backend, device]
        environment = os.environ | {"OMP_NUM_THREADS": "1", "GLOO_SOCKET_IFNAME": "lo"}
        # CUDA's usual number. Under MPS streams share 2, so a wait could hold back what it awaits.
        environment |= {"CUDA_DEVICE_MAX_CONNECTIONS": "8"}
        environment |= {"PYTHON": sys.executable, "TEST_MACHINES": machines}
        # After a fault, PyTorch writes its flight recorder's trace there.
        environment |= {"TORCH_FR_DUMP_TEMP_FILE": str(Path(self._folder.name, "trace"))}
        environment |= variables or {}
        with socket.socket(socket.AF_UNIX) as listener, self._log.open("w") as log:
            listener.bind(address)
            listener.listen(size)
            self._launcher = subprocess.Popen(
                command, env=environment, stdout=log, stderr=log, start_new_session=True
            )
            self._accept(listener, size)

    def run(self, function: Callable[..., Any], /, **arguments: Any) -> list[Any]:
        """What a module-level function returns on each rank. A failure on one fails the test."""
        for rank in self._ranks:
            rank.send_bytes(pickle.dumps((function, arguments)))
        replies: dict[Connection, tuple[str, Any]] = {}
        deadline = time.monotonic() + DEADLINE_SECONDS
        while pending := [rank for rank in self._ranks if rank not in replies]:
            if not (ready := wait(pending, deadline - time.monotonic())):
                self._fail(f"no reply from ranks {[self._ranks.index(r) for r in pending]}")
            for rank in pending:
                if rank in ready:
                    replies[rank] = self._receive(rank)
        for outcome, value in replies.values():
            if outcome == "skipped":
                pytest.skip(value)
        return [replies[rank][1] for rank in self._ranks]

    def run_to_the_end(self, function: Callable[[], NoReturn]) -> tuple[int, str]:
        """torchrun's exit status and output, for a function that ends its rank."""
        for rank in self._ranks:
            rank.send_bytes(pickle.dumps((function, {})))
        try:
            return self._launcher.wait(DEADLINE_SECONDS), self._log.read_text(errors="replace")
        finally:
            self.close(patience=0)

    def close(self, patience: float = 60) -> None:
        """Ranks destroy their process group and exit when their connection closes."""
        if self.closed:
            return
        self.closed = True
        for rank in self._ranks:
            rank.close()
        with suppress(subprocess.TimeoutExpired):
            self._launcher.wait(patience or self._grace)
        if self._launcher.poll() is None:
            os.killpg(self._launcher.pid, signal.SIGTERM)  # torchrun passes it on to the ranks.
        status = self._launcher.wait(DEADLINE_SECONDS)
        output = self._log.read_text(errors="replace")
        self._folder.cleanup()
        assert status == 0 or patience == 0, f"the ranks did not exit cleanly:\n{output[-8000:]}"

    def _accept(self, listener: socket.socket, size: int) -> None:
        ranks: dict[int, Connection] = {}
        deadline = time.monotonic() + DEADLINE_SECONDS
        while len(ranks) < size:
            if wait([listener], 0.2):
                connection = Connection(listener.accept()[0].detach())
                ranks[connection.recv()] = connection
            elif self._launcher.poll() == SKIPPED:
                reason = self._log.read_text()
                self.close(patience=0)
                pytest.skip(reason)
            elif self._launcher.poll() is not None or time.monotonic() > deadline:
                self._fail("the ranks did not start")
        self._ranks = [ranks[rank] for rank in range(size)]

    def _receive(self, rank: Connection) -> tuple[str, Any]:
        try:
            outcome, value = rank.recv()
        except (EOFError, ConnectionError):
            outcome, value = "failed", "it has died"
        if outcome == "failed":
            self._fail(f"rank {self._ranks.index(rank)}: {value}")
        return outcome, value

    def _fail(self, message: str) -> NoReturn:
        output = self._log.read_text(errors="replace")
        self.close(patience=0)
        pytest.fail(f"{message}\nThe job's last output:\n{output[-4000:]}", pytrace=False)


def answer(request: bytes) -> tuple[str, Any]:
    try:
        function, arguments = pickle.loads(request)
        return "passed", function(**arguments)
    except pytest.skip.Exception as skip:
        return "skipped", skip.msg
    except (Exception, pytest.fail.Exception):
        return "failed", traceback.format_exc()


def serve(address: str, backend: str, device: str) -> None:
    import torch
    import torch.distributed as dist

    import symmem.torch  # noqa: F401

    if device == "cuda":
        torch.cuda.set_device(int(os.environ["LOCAL_RANK"]) % torch.cuda.device_count())
    dist.init_process_group(backend, timeout=GROUP_TIMEOUT)
    with socket.socket(socket.AF_UNIX) as client:
        client.connect(address)
        tests = Connection(client.detach())
    tests.send(dist.get_rank())
    with suppress(EOFError):
        while True:
            # Plain pickle: multiprocessing's own would pass tensors as shared memory.
            tests.send_bytes(pickle.dumps(answer(tests.recv_bytes())))
    dist.destroy_process_group()


if __name__ == "__main__":
    serve(*sys.argv[1:])
