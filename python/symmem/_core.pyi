from collections.abc import Callable, Iterable, Sequence
from datetime import timedelta
from typing import Any, Final, Literal, Protocol, SupportsIndex, TypeAlias, final

from symmem._error import Error
from symmem._network import Network

__version__: Final[str]
MAX_GPU_RANKS: Final[int]
MAX_HOST_RANKS: Final[int]
MAX_NETWORK_RANKS: Final[int]
MAX_CHANNELS: Final[int]
MAX_BATCH: Final[int]
MAX_NORM_ROW_BYTES: Final[int]

class _Array(Protocol):
    # NumPy's `__dlpack__` is not typed for the arrays that its own `from_dlpack` returns.
    def __dlpack_device__(self) -> Any: ...

class _HasHandle(Protocol):
    @property
    def cuda_stream(self) -> int: ...

class _HasStreamProtocol(Protocol):
    def __cuda_stream__(self) -> tuple[int, int]: ...

class _TorchDevice(Protocol):
    @property
    def type(self) -> str: ...

_Int: TypeAlias = SupportsIndex
_Stream: TypeAlias = int | _HasHandle | _HasStreamProtocol | None
_Timeout: TypeAlias = float | timedelta | None
_Device: TypeAlias = Device | str | _TorchDevice
_DataType: TypeAlias = str | Any  # A name, or a NumPy, CuPy or PyTorch dtype.
_Messages: TypeAlias = Iterable[tuple[_Array, _Int] | tuple[_Array, _Int, _Int]]
_Ran: TypeAlias = Literal["one_shot", "two_shot", "multicast", "copy_engine"]
_Drain: TypeAlias = Literal["when_told", "on_abort", "at_once"]
_Calls: TypeAlias = Literal["all", "collectives", "messages"]
_Counts: TypeAlias = _Array | list[int] | tuple[int, ...]
_MemoryKind: TypeAlias = Literal["device", "pinned_host", "managed", "shareable"]
_Feature: TypeAlias = Literal[
    "virtual_memory",
    "descriptor_handles",
    "fabric_handles",
    "legacy_ipc",
    "multicast",
    "rdma",
    "dma_buf",
    "managed_memory",
    "stream_ordered_memory",
    "host_registration",
    "mps",
]

class View:
    def __init__(self, array: _Array, dtype: _DataType | None = None) -> None: ...
    @property
    def dtype(self) -> str: ...
    @property
    def device(self) -> str: ...
    @property
    def address(self) -> int: ...
    @property
    def nbytes(self) -> int: ...
    def view(self, dtype: _DataType) -> View: ...
    def __len__(self) -> int: ...
    def __getitem__(self, range: slice, /) -> View: ...
    def __dlpack__(self, **options: Any) -> Any: ...
    def __dlpack_device__(self) -> tuple[int, int]: ...

@final
class Memory(View):
    @property
    def host_accessible(self) -> bool: ...

@final
class Event:
    def record(self, stream: _Stream = None) -> None: ...
    def query(self) -> bool: ...
    def synchronize(self) -> None: ...
    def elapsed_since(self, start: Event) -> float: ...

@final
class Stream:
    @property
    def cuda_stream(self) -> int: ...
    def __cuda_stream__(self) -> tuple[int, int]: ...
    def query(self) -> bool: ...
    def synchronize(self) -> None: ...
    def wait(self, event: Event) -> None: ...
    def enqueue(self, callback: Callable[[], object]) -> None: ...
    def write_value(self, word: _Array, value: _Int) -> None: ...
    def wait_value(
        self,
        word: _Array,
        value: _Int,
        *,
        comparison: Literal["at_least", "equal"] = "at_least",
        timeout: _Timeout = None,
    ) -> None: ...

@final
class DeviceProperties:
    vendor: Final[str]
    name: Final[str]
    architecture: Final[str]
    uuid: Final[str]
    pci_address: Final[str]
    memory_bytes: Final[int]
    processors: Final[int]

@final
class Support:
    reason: Final[str]
    def __bool__(self) -> bool: ...

@final
class Device:
    def __init__(self, name: _Device) -> None: ...
    @staticmethod
    def cpu() -> Device: ...
    @staticmethod
    def cuda(ordinal: int) -> Device: ...
    @staticmethod
    def from_pci_address(address: str) -> Device: ...
    @staticmethod
    def count(kind: Literal["cpu", "cuda"]) -> int: ...
    @property
    def kind(self) -> Literal["cpu", "cuda"]: ...
    @property
    def ordinal(self) -> int: ...
    @property
    def properties(self) -> DeviceProperties: ...
    def supports(self, feature: _Feature) -> Support: ...
    def can_access(self, peer: _Device) -> Support: ...
    def select(self) -> None: ...
    def synchronize(self) -> None: ...
    def allocate(
        self,
        size: _Int,
        kind: _MemoryKind = "device",
        *,
        stream: _Stream = None,
        rdma: bool = False,
    ) -> Memory: ...
    def register_host(self, array: _Array) -> Memory: ...
    def export_dma_buf(self, memory: _Array) -> int: ...
    def copy(self, destination: _Array, source: _Array, *, stream: _Stream = None) -> None: ...
    def fill(self, destination: _Array, value: _Int, *, stream: _Stream = None) -> None: ...
    def fill32(self, destination: _Array, value: _Int, *, stream: _Stream = None) -> None: ...
    def create_stream(self) -> Stream: ...
    def borrow_stream(self, stream: _Stream) -> Stream: ...
    def create_event(self, *, timed: bool = False) -> Event: ...

@final
class Buffer:
    @property
    def size(self) -> int: ...
    @property
    def device(self) -> Device: ...
    def local(self, dtype: _DataType = "uint8") -> View: ...
    def peer(self, rank: _Int, dtype: _DataType = "uint8") -> View: ...
    def signal_pad(self, rank: _Int, dtype: _DataType = "uint32") -> View: ...
    @property
    def pointer_table(self) -> View: ...
    @property
    def signal_pad_table(self) -> View: ...
    @property
    def stride(self) -> int | None: ...
    @property
    def multicast_address(self) -> int | None: ...
    @property
    def handle(self) -> bytes: ...

@final
class KernelInfo:
    @property
    def name(self) -> str: ...
    @property
    def algorithm(self) -> _Ran: ...
    @property
    def max_bytes(self) -> int | None: ...

@final
class CallStatistics:
    def __init__(
        self, collective: str, kernel: str, calls: int, bytes: int, seconds: float
    ) -> None: ...
    @property
    def collective(self) -> str: ...
    @property
    def kernel(self) -> str: ...
    @property
    def calls(self) -> int: ...
    @property
    def bytes(self) -> int: ...
    @property
    def seconds(self) -> float: ...

@final
class Statistics:
    def __init__(
        self, collectives: Sequence[CallStatistics], waited_for: Sequence[float]
    ) -> None: ...
    @property
    def collectives(self) -> list[CallStatistics]: ...
    @property
    def waited_for(self) -> list[float]: ...

@final
class MemoryUsage:
    @property
    def suspendable(self) -> int: ...
    @property
    def persistent(self) -> int: ...
    @property
    def buffers(self) -> int: ...
    @property
    def suspended(self) -> bool: ...
    @property
    def held(self) -> int: ...

@final
class CaptureScope:
    def __enter__(self) -> CaptureScope: ...
    def __exit__(self, exception_type: object, *exception: object) -> None: ...
    def add_heap(self, address: int, size: int) -> None: ...
    @property
    def shared(self) -> int: ...
    @property
    def staged(self) -> int: ...
    @property
    def reason(self) -> str | None: ...

@final
class Group:
    @staticmethod
    def from_environment(
        device: _Device,
        *,
        timeout: _Timeout = None,
        max_blocks: _Int | None = None,
        name: str = "",
        drain: _Drain | None = None,
        hold_timeout: _Timeout = None,
        calls: _Calls = "all",
        description: str = "",
        global_ranks: Sequence[int] | None = None,
    ) -> Group: ...
    @staticmethod
    def from_job(
        device: _Device,
        rank: _Int,
        size: _Int,
        job: str,
        *,
        timeout: _Timeout = None,
        max_blocks: _Int | None = None,
        name: str = "",
        drain: _Drain | None = None,
        hold_timeout: _Timeout = None,
        calls: _Calls = "all",
        description: str = "",
        global_ranks: Sequence[int] | None = None,
    ) -> Group: ...
    @staticmethod
    def from_all_gather(
        device: _Device,
        rank: _Int,
        size: _Int,
        all_gather: Callable[[bytes], Iterable[bytes]],
        *,
        timeout: _Timeout = None,
        max_blocks: _Int | None = None,
        name: str = "",
        drain: _Drain | None = None,
        hold_timeout: _Timeout = None,
        calls: _Calls = "all",
        description: str = "",
        global_ranks: Sequence[int] | None = None,
    ) -> Group: ...
    @staticmethod
    def from_network(
        device: _Device,
        network: Network,
        *,
        timeout: _Timeout = None,
        max_blocks: _Int | None = None,
        name: str = "",
        drain: _Drain | None = None,
        hold_timeout: _Timeout = None,
        calls: _Calls = "all",
        description: str = "",
        global_ranks: Sequence[int] | None = None,
    ) -> Group: ...
    @staticmethod
    def for_threads(
        devices: Iterable[_Device],
        *,
        timeout: _Timeout = None,
        max_blocks: _Int | None = None,
        name: str = "",
        drain: _Drain | None = None,
        hold_timeout: _Timeout = None,
        calls: _Calls = "all",
        description: str = "",
        global_ranks: Sequence[int] | None = None,
    ) -> list[Group]: ...
    @property
    def rank(self) -> int: ...
    @property
    def size(self) -> int: ...
    @property
    def device(self) -> Device: ...
    @property
    def name(self) -> str: ...
    @property
    def description(self) -> str: ...
    @property
    def global_ranks(self) -> list[int]: ...
    @property
    def island(self) -> list[int]: ...
    @property
    def closed(self) -> bool: ...
    def close(self) -> None: ...
    def __enter__(self) -> Group: ...
    def __exit__(self, *args: object) -> None: ...
    def split(self, color: _Int, key: _Int = 0) -> Group: ...
    def allocate(
        self, size: _Int, *, signal_pad_bytes: _Int = 9216, multicast: bool = True
    ) -> Buffer: ...
    def rendezvous(
        self, memory: _Array, *, signal_pad_bytes: _Int = 9216, multicast: bool = True
    ) -> Buffer: ...
    def all_reduce(
        self,
        input: _Array,
        out: _Array | None = None,
        *,
        op: str = "sum",
        algorithm: str = "automatic",
        stream: _Stream = None,
        timeout: _Timeout = None,
        tag: _Int = 0,
        kernel: str | None = None,
    ) -> _Ran: ...
    def reduce(
        self,
        input: _Array,
        out: _Array | None = None,
        *,
        root: _Int,
        op: str = "sum",
        algorithm: str = "automatic",
        stream: _Stream = None,
        timeout: _Timeout = None,
        tag: _Int = 0,
        kernel: str | None = None,
    ) -> _Ran: ...
    def reduce_scatter(
        self,
        input: _Array,
        out: _Array,
        *,
        op: str = "sum",
        counts: Iterable[_Int] | None = None,
        rows: _Int = 1,
        algorithm: str = "automatic",
        stream: _Stream = None,
        timeout: _Timeout = None,
        tag: _Int = 0,
        kernel: str | None = None,
    ) -> _Ran: ...
    def all_reduce_rms_norm(
        self,
        input: _Array,
        residual: _Array,
        weight: _Array,
        out: _Array | None = None,
        *,
        residual_out: _Array | None = None,
        scale: _Array | None = None,
        scales_out: _Array | None = None,
        quantization: str | None = None,
        scale_layout: str | None = None,
        epsilon: float = 1e-6,
        algorithm: str = "automatic",
        stream: _Stream = None,
        timeout: _Timeout = None,
        kernel: str | None = None,
    ) -> _Ran: ...
    def all_gather(
        self,
        input: _Array,
        out: _Array,
        *,
        counts: Iterable[_Int] | None = None,
        algorithm: str = "automatic",
        stream: _Stream = None,
        timeout: _Timeout = None,
        tag: _Int = 0,
        kernel: str | None = None,
    ) -> _Ran: ...
    def broadcast(
        self,
        data: _Array,
        root: _Int,
        *,
        algorithm: str = "automatic",
        stream: _Stream = None,
        timeout: _Timeout = None,
        tag: _Int = 0,
        kernel: str | None = None,
    ) -> _Ran: ...
    def gather(
        self,
        input: _Array,
        out: _Array | None = None,
        *,
        root: _Int,
        algorithm: str = "automatic",
        stream: _Stream = None,
        timeout: _Timeout = None,
        tag: _Int = 0,
        kernel: str | None = None,
    ) -> _Ran: ...
    def scatter(
        self,
        input: _Array | None,
        out: _Array,
        *,
        root: _Int,
        algorithm: str = "automatic",
        stream: _Stream = None,
        timeout: _Timeout = None,
        tag: _Int = 0,
        kernel: str | None = None,
    ) -> _Ran: ...
    def all_to_all(
        self,
        input: _Array,
        out: _Array | None = None,
        *,
        algorithm: str = "automatic",
        stream: _Stream = None,
        timeout: _Timeout = None,
        tag: _Int = 0,
        kernel: str | None = None,
    ) -> _Ran: ...
    def all_to_all_uneven(
        self,
        input: _Array,
        out: _Array,
        send_counts: _Counts,
        received_counts: _Counts,
        *,
        algorithm: str = "automatic",
        stream: _Stream = None,
        timeout: _Timeout = None,
        tag: _Int = 0,
        kernel: str | None = None,
    ) -> _Ran: ...
    def barrier(
        self,
        *,
        channel: _Int | None = None,
        stream: _Stream = None,
        timeout: _Timeout = None,
        tag: _Int = 0,
        kernel: str | None = None,
    ) -> None: ...
    def kernels(self, collective: str) -> list[KernelInfo]: ...
    @property
    def last_kernel(self) -> str | None: ...
    def statistics(self) -> Statistics: ...
    def put_signal(self, peer: _Int, *, channel: _Int = 0, stream: _Stream = None) -> None: ...
    def wait_signal(
        self, peer: _Int, *, channel: _Int = 0, stream: _Stream = None, timeout: _Timeout = None
    ) -> None: ...
    def send(
        self, data: _Array, peer: _Int, *, stream: _Stream = None, timeout: _Timeout = None
    ) -> None: ...
    def recv(
        self, data: _Array, peer: _Int, *, stream: _Stream = None, timeout: _Timeout = None
    ) -> None: ...
    def send_recv(
        self,
        sends: _Messages,
        receives: _Messages,
        *,
        stream: _Stream = None,
        timeout: _Timeout = None,
    ) -> None: ...
    def put(
        self,
        source: _Array,
        destination: _Array,
        peer: _Int,
        *,
        signal: _Int | None = None,
        stream: _Stream = None,
    ) -> None: ...
    def get(
        self, source: _Array, destination: _Array, peer: _Int, *, stream: _Stream = None
    ) -> None: ...
    def synchronize(self, stream: _Stream = None) -> None: ...
    def status(self) -> Error | None: ...
    def capture(self) -> CaptureScope: ...
    def suspend(self) -> None: ...
    def resume(self) -> None: ...
    def memory_usage(self) -> MemoryUsage: ...
    def has_left(self, rank: _Int) -> bool: ...
    def abort(self, reason: str = "") -> None: ...
    def on_fault(self, callback: Callable[[Error], object]) -> None: ...
    def shrink(self) -> Group: ...

@final
class Route:
    @property
    def tokens(self) -> int: ...
    @property
    def resolved(self) -> bool: ...
    @property
    def counts(self) -> View: ...
    @property
    def offsets(self) -> View: ...

@final
class Router:
    def __init__(
        self,
        group: Group,
        *,
        experts: _Int,
        top_k: _Int,
        hidden: _Int,
        max_tokens: _Int,
        dtype: _DataType = "bfloat16",
        layout: str = "by_expert",
        alignment: _Int = 1,
        local_experts: _Int | None = None,
        scale_bytes: _Int = 0,
    ) -> None: ...
    def route(self, expert_ids: _Array, storage: _Array | None = None) -> Route: ...
    def resolved_route(self, tokens: _Int, storage: _Array) -> Route: ...
    def resolve(
        self, route: Route, *, stream: _Stream = None, timeout: _Timeout = None
    ) -> None: ...
    def dispatch(
        self,
        route: Route,
        tokens: _Array,
        rows: _Array,
        *,
        scales: _Array | None = None,
        row_scales: _Array | None = None,
        weights: _Array | None = None,
        row_weights: _Array | None = None,
        row_experts: _Array | None = None,
        row_length: _Int | None = None,
        scale_length: _Int = 0,
        quantization: str | None = None,
        stream: _Stream = None,
        timeout: _Timeout = None,
        kernel: str | None = None,
    ) -> None: ...
    def combine(
        self,
        route: Route,
        rows: _Array,
        tokens: _Array,
        weights: _Array | None = None,
        *,
        row_values: _Array | None = None,
        values: _Array | None = None,
        row_length: _Int | None = None,
        stream: _Stream = None,
        timeout: _Timeout = None,
        kernel: str | None = None,
    ) -> None: ...
    def send_dispatch(
        self,
        route: Route,
        tokens: _Array,
        rows: _Array,
        *,
        scales: _Array | None = None,
        row_scales: _Array | None = None,
        weights: _Array | None = None,
        row_weights: _Array | None = None,
        row_experts: _Array | None = None,
        row_length: _Int | None = None,
        scale_length: _Int = 0,
        quantization: str | None = None,
        stream: _Stream = None,
        timeout: _Timeout = None,
        kernel: str | None = None,
    ) -> None: ...
    def send_combine(
        self,
        route: Route,
        rows: _Array,
        tokens: _Array,
        weights: _Array | None = None,
        *,
        row_values: _Array | None = None,
        values: _Array | None = None,
        row_length: _Int | None = None,
        stream: _Stream = None,
        timeout: _Timeout = None,
        kernel: str | None = None,
    ) -> None: ...
    def receive(self, *, stream: _Stream = None, timeout: _Timeout = None) -> None: ...
    def set_map(
        self,
        placement: Iterable[Iterable[_Int]],
        *,
        stream: _Stream = None,
        timeout: _Timeout = None,
    ) -> None: ...
    def route_bytes(self, tokens: _Int) -> int: ...
    @property
    def experts(self) -> int: ...
    @property
    def top_k(self) -> int: ...
    @property
    def hidden(self) -> int: ...
    @property
    def max_tokens(self) -> int: ...
    @property
    def dtype(self) -> str: ...
    @property
    def layout(self) -> Literal["by_expert", "flat"]: ...
    @property
    def alignment(self) -> int: ...
    @property
    def local_experts(self) -> int: ...
    @property
    def scale_bytes(self) -> int: ...
    @property
    def map(self) -> list[list[int]]: ...
    @property
    def max_rows(self) -> int: ...
    @property
    def scratch_bytes(self) -> int: ...
    @property
    def closed(self) -> bool: ...
    def close(self) -> None: ...
    def __enter__(self) -> Router: ...
    def __exit__(self, *args: object) -> None: ...

# What follows is for `symmem.torch`.

def _needs_dispatcher(*tensors: Any) -> bool: ...
def _announce_fault() -> None: ...
def _group_from_store(
    device: Any,
    rank: int,
    size: int,
    store: Any,
    has_left: Callable[[int], bool],
    name: str,
    timeout: _Timeout,
    description: str = "",
    global_ranks: list[int] = ...,
) -> Group: ...

@final
class _Communicator:
    def __init__(self, group: Group = ..., device: Any = ...) -> None: ...
    def all_reduce(self, tensor: Any, /) -> Any: ...
    def all_reduce_rms_norm(
        self, tensor: Any, residual: Any, weight: Any, epsilon: float, scale: Any, /
    ) -> tuple[Any, Any]: ...
    def all_reduce_rms_norm_quantized(
        self,
        tensor: Any,
        residual: Any,
        weight: Any,
        epsilon: float,
        scale: Any,
        quantization: str,
        scale_layout: str,
        column_alignment: int,
        /,
    ) -> tuple[Any, Any, Any]: ...
    def check(self) -> None: ...
    def close(self) -> None: ...
