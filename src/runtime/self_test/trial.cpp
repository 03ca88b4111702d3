#include "runtime/self_test/trial.hpp"

#include <cmath>
#include <string>
#include <utility>

#include <symmem/arithmetic.hpp>

#include "base/fail.hpp"
#include "runtime/group.hpp"

namespace symmem::self_test {

Trial::Trial(Group formed)
    : group(std::move(formed)),
      stream_owner(runtime::Group::of(group).device().create_private_stream()),
      symmetric_(group.allocate(kCapacity * sizeof(float))),
      ordinary_(group.device().allocate(kCapacity * sizeof(float))) {}

void Trial::begin(bool symmetric) {
  free_ = symmetric ? symmetric_.local<float>() : ordinary_.span<float>();
  ++calls_;
}

float Trial::value(int owner, std::size_t index) const {
  constexpr std::size_t kPrime = 4093;
  return static_cast<float>(1 + (index * 7 + (owner + 1) * (calls_ + 100)) % kPrime);
}

float Trial::sum(std::size_t index) const {
  float total = 0;
  for (int owner = 0; owner < size; ++owner) total += value(owner, index);
  return total;
}

Span<float> Trial::take(std::size_t count) {
  constexpr std::size_t kAlignment = 64;
  const Span<float> taken = free_.subspan(0, count);
  free_ = free_.subspan(round_up(count, kAlignment));
  return taken;
}

Span<float> Trial::input(std::size_t count, const Values& values) {
  std::vector<float> host(count);
  for (std::size_t index = 0; index < count; ++index) host[index] = values(index);
  const Span<float> operand = take(count);
  group.device().copy(operand.data(), host.data(), operand.size_bytes(), stream);
  stream.synchronize();
  return operand;
}

Span<float> Trial::input(std::size_t count) {
  return input(count, [&](std::size_t index) { return value(rank, index); });
}

Span<float> Trial::output(std::size_t count) {
  const Span<float> operand = take(count);
  group.device().fill(operand.data(), 0xFF, operand.size_bytes(), stream);
  return operand;
}

std::vector<float> Trial::fetch(Span<float> result) {
  std::vector<float> host(result.size());
  group.device().copy(host.data(), result.data(), result.size_bytes(), stream);
  stream.synchronize();
  return host;
}

void Trial::expect(Span<float> result, const Values& expected, float tolerance) {
  group.synchronize(stream);
  const std::vector<float> found = fetch(result);
  for (std::size_t index = 0; index < found.size(); ++index) {
    const float wanted = expected(index);
    if (std::abs(found[index] - wanted) <= tolerance * std::abs(wanted)) continue;
    fail(ErrorCode::unsupported, "element ", index, " is ", std::to_string(found[index]), ", not ",
         std::to_string(wanted));
  }
}

}  // namespace symmem::self_test
