#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <span>
#include <utility>
#include <vector>

#include <symmem/symmem.hpp>

#include "bench/request.hpp"
#include "bench/workload.hpp"

namespace symmem::cli {

/// What outputs are filled with before a call that is checked.
inline constexpr std::uint8_t kPoison = 0xa5;

enum class Region {
  input,
  output,
  residual,
  residual_out,
  scales,
  weight,
  send_counts,
  received_counts
};

/// A rank's group, stream and memory for a whole job. Memory is allocated once, at the largest
/// size, so that nothing is being released while a later size is timed.
class Testbed {
 public:
  /// Has room for each of `requests`, which outlive it. The first is current.
  Testbed(std::span<const Request> requests, Group group);

  /// Makes another of the requests current.
  void use(const Request& request) noexcept { request_ = &request; }

  [[nodiscard]] const Request& request() const noexcept { return *request_; }
  [[nodiscard]] Group& group() noexcept { return group_; }
  [[nodiscard]] StreamView stream() const noexcept { return stream_; }
  [[nodiscard]] bool on_gpu() const noexcept { return group_.device().kind() != DeviceKind::cpu; }

  /// A region, from the request's offset on. Its first use allocates it, which is collective if
  /// `symmetric`.
  [[nodiscard]] AnySpan memory(Region region, std::size_t count, DataType type, bool symmetric);

  void poison(const Workload& workload);
  void write_inputs(const Workload& workload, std::size_t round);
  [[nodiscard]] std::size_t count_wrong(const Workload& workload, std::size_t round);
  [[nodiscard]] std::size_t hash_outputs(const Workload& workload);

  void barrier() { group_.barrier({.stream = stream_}); }
  void synchronize() { group_.synchronize(stream_); }

  /// Reduces figures across the ranks, in place.
  void combine(std::span<double> values, ReduceOp op);

 private:
  /// Calls `visit(offset, bytes)` for each part of `memory`, which it brings to the host.
  void read(AnySpan memory,
            const std::function<void(std::size_t, std::span<const std::byte>)>& visit);
  void upload(const Pattern& pattern, std::size_t first, std::span<std::byte> destination);

  const Request* request_;
  std::size_t capacity_ = 0;  // Bytes in the largest operand, with its offset.
  Group group_;
  Stream stream_;
  Memory staging_;  // Between the CPU and a GPU.
  Memory figures_;
  std::map<std::pair<Region, bool>, std::byte*> regions_;  // By whether it is symmetric.
  std::vector<Buffer> buffers_;
  std::vector<Memory> allocations_;
};

}  // namespace symmem::cli
