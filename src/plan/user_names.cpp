#include "plan/user_names.hpp"

#include <array>
#include <atomic>
#include <memory>
#include <string>
#include <tuple>

namespace symmem::plan {
namespace {

std::atomic<const std::string*>& name_entry(std::uint32_t number) {
  static constinit std::array<std::atomic<const std::string*>, kMaxUserNames + 1> entries{};
  return entries[number];
}

}  // namespace

std::uint32_t propose_number(std::string_view name, std::uint32_t attempt) {
  std::uint32_t hash = 0;
  for (const char letter : name) hash = hash * 31 + static_cast<unsigned char>(letter);
  return 1 + (hash % kMaxUserNames + attempt) % kMaxUserNames;
}

bool claim_number(std::uint32_t number, std::string_view name) {
  auto mine = std::make_unique<const std::string>(name);
  const std::string* known = nullptr;
  // Release order publishes the text, to the acquire here and in `user_name`.
  if (!name_entry(number).compare_exchange_strong(known, mine.get(), std::memory_order_acq_rel)) {
    return *known == name;
  }
  std::ignore = mine.release();  // The table has it now.
  return true;
}

std::string_view user_name(std::uint32_t number) noexcept {
  const std::string* name = name_entry(number).load(std::memory_order_acquire);
  return name != nullptr ? *name : std::string_view();
}

}  // namespace symmem::plan
