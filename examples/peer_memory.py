"""Each rank stores into the next rank's memory, and then all ranks sum what they were given.

symmem run -n 3 -- python examples/peer_memory.py
"""

import numpy

import symmem

group = symmem.Group.from_environment("cpu")  # Or "cuda", with torch.from_dlpack.
buffer = group.allocate(4096)  # One copy on each rank, and all of them mapped here.
mine = numpy.from_dlpack(buffer.local("int32"))
theirs = numpy.from_dlpack(buffer.peer((group.rank + 1) % group.size, "int32"))

theirs[:] = 100 + group.rank  # Plain stores, into another process's memory.
group.barrier()
given = mine[0]
group.all_reduce(mine)
print(f"rank {group.rank} was given {given}, and the sum is {mine[0]}")
