// The arguments that collectives and messages have in common.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <utility>

#include <symmem/span.hpp>

#include "batch.hpp"
#include "result.hpp"

namespace symmem::nccl {

inline DataType data_type(ncclDataType_t type) {
  using enum DataType;
  constexpr std::array<DataType, ncclNumTypes> kTypes{int8,    uint8,    int32,       uint32,
                                                      int64,   uint64,   float16,     float32,
                                                      float64, bfloat16, float8_e4m3, float8_e5m2};
  require(static_cast<unsigned>(type) < kTypes.size(), "unknown data type ", type);
  return kTypes[type];
}

/// Checks a call before it joins a batch. Like NCCL, and unlike symmem, that leaves the
/// communicator usable if the call is refused.
class CallArguments {
 public:
  CallArguments(Batch& batch, ncclComm_t comm, std::size_t count, ncclDataType_t type,
                cudaStream_t stream)
      : batch_(batch),
        communicator_(open_communicator(comm)),
        count_(count),
        type_(data_type(type)),
        tag_(static_cast<std::uint16_t>(type)),
        stream_(stream) {
    require(count <= PTRDIFF_MAX / size_of(type_) / size(), "the count of ", count,
            " is more than memory can hold");
  }

  [[nodiscard]] Communicator& communicator() const { return *communicator_; }
  [[nodiscard]] DataType type() const { return type_; }
  [[nodiscard]] int size() const { return communicator_->identity().size; }

  void require_rank(int rank, const char* role) const {
    require(rank >= 0 && rank < size(), role, " ", rank, " is not one of ", size(), " ranks");
  }

  [[nodiscard]] bool is_root(int root) const {
    require_rank(root, "root");
    return root == communicator_->identity().rank;
  }

  /// An operand of `parts` times the call's count.
  template <class Void>
  [[nodiscard]] BasicAnySpan<Void> elements(Void* data, const char* name, int parts = 1) const {
    require(reinterpret_cast<std::uintptr_t>(data) % size_of(type_) == 0 || count_ == 0, name,
            " is not aligned to its type");
    return {data, bytes(data, name, parts).count / size_of(type_), type_};
  }

  /// The same for a call that only moves data. It takes any alignment, and `tag` for its type.
  template <class Void>
  [[nodiscard]] BasicAnySpan<Void> bytes(Void* data, const char* name, int parts = 1) const {
    require(data != nullptr || count_ == 0, name, " is null");
    return {data, count_ * size_of(type_) * parts, DataType::uint8};
  }

  [[nodiscard]] std::uint16_t tag() const { return tag_; }

  /// For operands that symmem does not see together. In place, `output` starts `offset` bytes into
  /// `input`.
  static void require_in_place_or_apart(AnyConstSpan input, AnyConstSpan output,
                                        std::size_t offset = 0) {
    const auto from = reinterpret_cast<std::uintptr_t>(input.data);
    const auto to = reinterpret_cast<std::uintptr_t>(output.data);
    require(to == from + offset || to >= from + input.count * size_of(input.type) ||
                from >= to + output.count * size_of(output.type),
            "the input and the output overlap, but the call is not in place");
  }

  /// A collective of no elements runs too. Peers could otherwise match it with this rank's next.
  void add_work(Work work) const { batch_.add_work(communicator_, stream_, std::move(work)); }

  void add_message(const auto& message) const {
    require_rank(message.peer, "peer");
    batch_.add_message(communicator_, stream_, message);
  }

 private:
  Batch& batch_;
  Shared communicator_;
  std::size_t count_;
  DataType type_;
  std::uint16_t tag_;
  cudaStream_t stream_;
};

}  // namespace symmem::nccl
