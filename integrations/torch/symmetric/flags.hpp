// Waits on flags, in the order of PyTorch's current stream. Like symmem's own, they end at the
// deadline or when the group fails, and one that gives up fails the group.
#pragma once

#include "symmetric/flag_calls.hpp"
#include "symmetric/ordered_group.hpp"

namespace symmem::pytorch::symmetric {

/// Loads the kernels now, since loading one lazily can deadlock behind one that spins.
void prepare_flags(OrderedGroup& ordered);

/// Signals the receivers, then takes a signal from each sender, after the group's earlier calls.
void exchange_signals(OrderedGroup& ordered, const PadCall& call);

void await_flag_on_gpu(OrderedGroup& ordered, const FlagWait& wait);

}  // namespace symmem::pytorch::symmetric
