#include "bench/selections.hpp"

#include <algorithm>
#include <cstdint>
#include <ranges>

#include <symmem/device/packet_layout.hpp>
#include <symmem/text.hpp>

#include "bench/operations.hpp"
#include "console.hpp"

namespace symmem::cli {

bool has_room(const KernelInfo& kernel, const Operation& operation, const Request& request,
              std::size_t bytes) {
  // A kernel's limit is for equal shares, and the largest uneven one is under twice as large.
  if (operation.takes(kUneven)) bytes *= 2;
  // It is also for one row. Each of the norm's begins a new run of packets.
  const std::size_t row = request.hidden * size_of(request.type);
  if (operation.takes(kNorm) && bytes > row)
    bytes = device::padded_bytes(row, bytes / row, sizeof(std::uint64_t));
  return bytes <= kernel.max_bytes;
}

std::vector<Selection> selections_for(Testbed& testbed, std::size_t bytes) {
  const Request& request = testbed.request();
  const Operation& operation = *request.operation;
  if (!operation.takes(kKernel)) return {Selection()};

  const std::vector<KernelInfo> kernels = testbed.group().kernels(operation.call);
  std::vector<Selection> selections;
  if (request.kernels.empty()) {
    for (const Algorithm algorithm : request.algorithms) {
      require(algorithm == Algorithm::automatic ||
                  std::ranges::count(kernels, algorithm, &KernelInfo::algorithm) != 0,
              "--algorithm: {} has no {} here", operation.name, to_string(algorithm));
      selections.push_back({algorithm});
    }
    return selections;
  }

  const auto add = [&](const KernelInfo& kernel) {
    if (has_room(kernel, operation, request, bytes)) selections.push_back({.kernel = kernel.name});
  };
  for (const std::string& name : request.kernels) {
    if (name == "automatic" || name == "auto") {
      selections.emplace_back();
    } else if (name == "all") {
      // Multicast needs hardware and operands of its own, and a call that is refused ends the job.
      // A kernel's limit is for one row, and says nothing of several, each of which is padded.
      for (const KernelInfo& kernel : kernels) {
        const bool may_lack_room = request.rows > 1 && kernel.max_bytes != SIZE_MAX;
        if (kernel.algorithm != Algorithm::multicast && !may_lack_room) add(kernel);
      }
    } else {
      const auto kernel = std::ranges::find(kernels, name, &KernelInfo::name);
      require(kernel != kernels.end(), "--kernel: {} has no {} here; use all, automatic, {}",
              operation.name, in_quotes(name),
              fmt::join(kernels | std::views::transform(&KernelInfo::name), ", "));
      add(*kernel);
    }
  }
  return selections;
}

}  // namespace symmem::cli
