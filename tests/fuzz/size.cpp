// Any text is refused with one short printable line, or is a size that floating point agrees with.
#include <algorithm>
#include <cmath>
#include <cstdint>
#include <cstdlib>
#include <string>

#include <symmem/text.hpp>

#include "base/checked.hpp"

namespace {

long double estimate(const std::string& text) {
  const std::size_t start = text.find_first_of("0123456789.");
  const std::size_t end = text.find_first_not_of("0123456789.", start);
  const long double amount = std::strtold(text.substr(start, end - start).c_str(), nullptr);
  int shift = 10;
  for (const char* prefix : {"kK", "mM", "gG", "tT"}) {
    if (text.find_first_of(prefix) != std::string::npos) return std::ldexp(amount, shift);
    shift += 10;
  }
  return amount;
}

}  // namespace

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace symmem;
  const std::string_view text(reinterpret_cast<const char*>(data), size);
  try {
    const std::size_t bytes = parse_size(text);
    if (bytes > kMaxBytes || std::abs(estimate(std::string(text)) - bytes) > 1.1L) std::abort();
  } catch (const Error& error) {
    const std::string_view message = error.what();
    const bool control = std::ranges::any_of(message, [](unsigned char c) { return c < ' '; });
    if (error.code() != ErrorCode::invalid_argument || control || message.size() > 400)
      std::abort();
  }
  return 0;
}
