// For each operation: where its operands lie, what they hold before and after, and the call.
#pragma once

#include <cstddef>

#include "bench/testbed.hpp"
#include "bench/workload.hpp"

namespace symmem::cli {

enum class Shares { equal, uneven };

Workload all_reduce(Testbed& testbed, std::size_t count);
Workload all_reduce_rms_norm(Testbed& testbed, std::size_t count);
Workload reduce(Testbed& testbed, std::size_t count);
template <Shares Kind>
Workload reduce_scatter(Testbed& testbed, std::size_t count);

template <Shares Kind>
Workload all_gather(Testbed& testbed, std::size_t count);
Workload broadcast(Testbed& testbed, std::size_t count);
Workload gather(Testbed& testbed, std::size_t count);
Workload scatter(Testbed& testbed, std::size_t count);
Workload all_to_all(Testbed& testbed, std::size_t count);
Workload all_to_all_uneven(Testbed& testbed, std::size_t count);

// Around a ring: each rank's data goes to the next.
Workload send_recv(Testbed& testbed, std::size_t count);
Workload put(Testbed& testbed, std::size_t count);
Workload get(Testbed& testbed, std::size_t count);

// The same by a `put`, which the receiver copies on once a signal or a barrier says it has come.
Workload relay_by_signal(Testbed& testbed, std::size_t count);
Workload relay_by_barrier(Testbed& testbed, std::size_t count);

/// From `sender` to the next rank, while the others are idle.
Workload put_from(int sender, Testbed& testbed, std::size_t count);

/// From rank 0 to rank 1, while the others are idle.
Workload send(Testbed& testbed, std::size_t count);

/// Within each rank: the rate of the memory itself.
Workload copy(Testbed& testbed, std::size_t count);

Workload barrier(Testbed& testbed, std::size_t count);

}  // namespace symmem::cli
