"""A two-shot all-reduce of your own, on the CPU. kernels/06_custom_all_reduce.cu is its GPU twin.

symmem run -n 2 -- python examples/own_all_reduce.py
"""

import numpy

import symmem

group = symmem.Group.from_environment("cpu")
buffer = group.allocate(4 * 1001)
mine = numpy.from_dlpack(buffer.local("float32"))
mine[:] = numpy.random.default_rng(group.rank).normal(size=len(mine))
reference = numpy.empty_like(mine)
group.all_reduce(mine, out=reference)

copies = [numpy.from_dlpack(buffer.peer(rank, "float32")) for rank in range(group.size)]
slices = [numpy.array_split(copy, group.size)[group.rank] for copy in copies]
group.barrier()  # All inputs are ready.
total = sum(slices)
for place in slices:
    place[:] = total
group.barrier()  # All slices have arrived.

print(
    f"rank {group.rank}: {'the same' if numpy.array_equal(mine, reference) else 'different'} bits"
)
