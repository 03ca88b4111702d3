"""A job in which rank 2 is late for every step, and the others find that out.

symmem run -n 3 -- python examples/slow_rank.py [STEPS]
"""

import sys
import time

import numpy

import symmem

steps = int(sys.argv[1]) if len(sys.argv) > 1 else 20
group = symmem.Group.from_environment("cpu")
gradients = numpy.zeros(1024, "float32")

for _ in range(steps):
    if group.rank == 2:
        time.sleep(0.1)
    group.all_reduce(gradients)

waited_for = numpy.array(group.statistics().waited_for)  # Seconds, by rank.
group.all_reduce(waited_for)
if group.rank == 0:
    print(f"the job waited most for rank {waited_for.argmax()}")
