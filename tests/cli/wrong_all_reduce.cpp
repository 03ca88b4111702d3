// Preloaded, this replaces the library's all-reduce with a faulty one. On rank 1, an fp32 result
// has the lowest bit of its last element flipped, as has an fp16 result if the input is misaligned.
// An int32 result is written only once.

#include <cstdint>
#include <cstring>
#include <utility>
#include <vector>

#include <symmem/group.hpp>

symmem::Algorithm symmem::Group::all_reduce(AnyConstSpan input, AnySpan output,
                                            const ReduceOptions& options) {
  std::vector<std::byte> bytes(output.count * size_of(output.type));
  const AnySpan result(bytes.data(), output.count, output.type);
  const Algorithm algorithm = reduce(input, result, 0, options);
  broadcast(result, 0);

  static bool written = false;
  if (rank() == 1 && output.type == DataType::int32 && std::exchange(written, true)) {
    return algorithm;
  }
  const bool misaligned = reinterpret_cast<std::uintptr_t>(input.data) % 16 != 0;
  if (rank() == 1 &&
      (output.type == DataType::float32 || (output.type == DataType::float16 && misaligned))) {
    bytes[bytes.size() - size_of(output.type)] ^= std::byte{1};
  }
  std::memcpy(output.data, bytes.data(), bytes.size());
  return algorithm;
}
