#pragma once

#include <chrono>
#include <string>
#include <vector>

#include <symmem/stream.hpp>

#include "run/mps.hpp"

namespace symmem::cli {

struct Job {
  std::vector<std::string> command;
  int ranks = 1;
  int gpus = 0;  ///< How many the ranks spread over.
  MpsMode mps = MpsMode::automatic;
  bool keep_going = false;
  bool drop_in = false;  ///< Whether PyTorch's gloo and NCCL groups run on symmem.
  Timeout grace = std::chrono::seconds(10);  ///< From a request to end until SIGKILL.
};

/// Runs the job to its end, leaves no process of it behind, and returns the exit code of
/// the rank that made it fail.
int launch(const Job& job);

}  // namespace symmem::cli
