#include <symmem/text.hpp>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <optional>
#include <string>

#include "base/checked.hpp"
#include "base/fail.hpp"
#include "base/names.hpp"
#include "base/text.hpp"

namespace symmem {
namespace {

constexpr Name<double> kSecondsIn[] = {
    {"", 1},         {"s", 1},     {"sec", 1},     {"second", 1},   {"seconds", 1},
    {"ms", 1e-3},    {"us", 1e-6}, {"m", 60},      {"min", 60},     {"minute", 60},
    {"minutes", 60}, {"h", 3600},  {"hour", 3600}, {"hours", 3600},
};

constexpr Name<bool> kSwitches[] = {
    {"on", true},   {"1", true},  {"true", true},   {"yes", true},
    {"off", false}, {"0", false}, {"false", false}, {"no", false},
};

std::string_view take_digits(std::string_view& text) {
  const std::string_view digits = text.substr(0, text.find_first_not_of("0123456789"));
  text.remove_prefix(digits.size());
  return digits;
}

std::string_view without_leading_spaces(std::string_view text) {
  return text.substr(std::min(text.find_first_not_of(' '), text.size()));
}

std::optional<std::size_t> bytes_in(std::string_view unit) {
  if (unit.empty() || unit == "b") return 1;
  const std::size_t prefix = std::string_view("kmgt").find(unit.front());
  const std::string_view rest = unit.substr(1);
  if (prefix == std::string_view::npos) return std::nullopt;
  if (!rest.empty() && rest != "b" && rest != "i" && rest != "ib") return std::nullopt;
  return std::size_t{1} << (10 * (prefix + 1));
}

/// `0.digits` of `unit`, rounded down, with no floating point to lose a byte.
std::size_t fraction_of(std::size_t unit, std::string_view digits) {
  std::size_t bytes = 0;
  for (std::size_t i = digits.size(); i > 0; --i) {
    bytes = (bytes + (static_cast<std::size_t>(digits[i - 1] - '0') * unit)) / 10;
  }
  return bytes;
}

}  // namespace

std::size_t parse_size(std::string_view text) {
  const std::string normal = normalized(text);
  std::string_view rest = normal;
  const std::string_view whole = take_digits(rest);
  std::string_view fraction;
  if (rest.starts_with('.')) {
    rest.remove_prefix(1);
    fraction = take_digits(rest);
  }
  const std::size_t unit = bytes_in(without_leading_spaces(rest)).value_or(0);
  require(unit != 0 && !(whole.empty() && fraction.empty()), in_quotes(text),
          " is not a size; write it like 4096, 4k, 4 KiB or 1.5MB");
  require(unit > 1 || fraction.find_first_not_of('0') == std::string_view::npos, in_quotes(text),
          " is not a whole number of bytes");

  std::size_t units = 0;
  const auto parsed = std::from_chars(whole.data(), whole.data() + whole.size(), units);
  const std::size_t remainder = fraction_of(unit, fraction);
  require(parsed.ec != std::errc::result_out_of_range && units <= (kMaxBytes - remainder) / unit,
          in_quotes(text), " is too large: the most is ", kMaxBytes, " bytes");
  return (units * unit) + remainder;
}

Timeout parse_duration(std::string_view text) {
  const std::string normal = normalized(text);
  const char* end = normal.data() + normal.size();
  double amount = 0;
  const auto parsed = std::from_chars(normal.data(), end, amount);
  if (parsed.ec == std::errc{} && !std::signbit(amount)) {
    const std::string_view unit = without_leading_spaces({parsed.ptr, end});
    for (const auto& [name, seconds] : kSecondsIn) {
      if (name == unit && std::isfinite(amount * seconds)) return Timeout(amount * seconds);
    }
  }
  fail(ErrorCode::invalid_argument, in_quotes(text),
       " is not a duration; write it like 30, 30s, 500ms, 2min or 1h");
}

bool parse_switch(std::string_view text) { return value_of(text, kSwitches, "a switch"); }

std::int64_t parse_integer(std::string_view text, std::int64_t lowest, std::int64_t highest) {
  const std::string normal = normalized(text);
  const char* end = normal.data() + normal.size();
  const bool plus = normal.starts_with('+') && !normal.starts_with("+-");
  std::int64_t value = 0;
  const auto parsed = std::from_chars(normal.data() + (plus ? 1 : 0), end, value);
  require(parsed.ec == std::errc{} && parsed.ptr == end && value >= lowest && value <= highest,
          in_quotes(text), " is not a whole number from ", lowest, " to ", highest);
  return value;
}

}  // namespace symmem
