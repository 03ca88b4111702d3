"""The standard grids, and sizes as people read them."""

KIB, MIB = 1 << 10, 1 << 20
BF16_BYTES = 2

GPU_RANKS = [2, 4, 8]
GPU_SIZES = [KIB, 16 * KIB, 128 * KIB, 512 * KIB, 4 * MIB, 32 * MIB, 256 * MIB]
INFERENCE_SIZES = [KIB * n for n in (1, 16, 64, 128, 256, 512, 1024, 4096)]
INFERENCE_TOKENS = [2**n for n in range(9)]
INFERENCE_HIDDEN = [4096, 8192]
HOST_RANKS = [2, 4, 8, 16]
HOST_SIZES = [8, KIB, 16 * KIB, 256 * KIB, 4 * MIB, 64 * MIB]
SIBLING_RANKS = 4
SIBLING_GROUP_SIZES = [3, 4, 5, 6, 7, 8]
SIBLING_SIZES = [16 * KIB, 512 * KIB, 32 * MIB]
ALLOCATION_RANKS = 8
ALLOCATION_SIZE = MIB


def size_label(size: int) -> str:
    shift, unit = next(u for u in ((20, "MiB"), (10, "KiB"), (0, "B")) if size % (1 << u[0]) == 0)
    return f"{size >> shift} {unit}"
