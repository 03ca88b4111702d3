"""Symmetric memory, signals and collectives for GPUs and CPUs.

>>> group = symmem.Group.from_environment("cpu")
>>> values = numpy.from_dlpack(group.allocate(4096).local("float32"))
>>> group.all_reduce(values, op="sum")
"""

from symmem._core import (
    MAX_BATCH,
    MAX_CHANNELS,
    MAX_GPU_RANKS,
    MAX_HOST_RANKS,
    MAX_NETWORK_RANKS,
    MAX_NORM_ROW_BYTES,
    Buffer,
    CallStatistics,
    CaptureScope,
    Device,
    DeviceProperties,
    Event,
    Group,
    KernelInfo,
    Memory,
    MemoryUsage,
    Route,
    Router,
    Statistics,
    Stream,
    Support,
    View,
    __version__,
)
from symmem._error import Error, ErrorCode
from symmem._network import MessageBatch, Network

__all__ = [
    "MAX_BATCH",
    "MAX_CHANNELS",
    "MAX_GPU_RANKS",
    "MAX_HOST_RANKS",
    "MAX_NETWORK_RANKS",
    "MAX_NORM_ROW_BYTES",
    "Buffer",
    "CallStatistics",
    "CaptureScope",
    "Device",
    "DeviceProperties",
    "Error",
    "ErrorCode",
    "Event",
    "Group",
    "KernelInfo",
    "Memory",
    "MemoryUsage",
    "MessageBatch",
    "Network",
    "Route",
    "Router",
    "Statistics",
    "Stream",
    "Support",
    "View",
    "__version__",
]
