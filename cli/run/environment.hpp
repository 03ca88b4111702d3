// The variables that torchrun gives its ranks.
#pragma once

#include <string>

namespace symmem::cli {

/// Sets, in this process, what all the ranks of a new job share.
void describe_job(int ranks);

/// Sets, in this process, what is particular to one rank.
void describe_rank(int rank);

/// Has `symmem.torch` serve the process groups that ask for gloo or NCCL.
void ask_for_drop_in();

/// The value of a variable, or `fallback` if it is unset or empty.
std::string variable_or(const char* name, const std::string& fallback = {});

}  // namespace symmem::cli
