#include "base/text.hpp"

#include <algorithm>
#include <bit>
#include <cstddef>

#include "base/concat.hpp"

namespace symmem {
namespace {

constexpr std::string_view kWhiteSpace = " \t\r\n";
constexpr std::size_t kMaxQuotedBytes = 64;

constexpr bool is_lower_case(char letter) { return letter >= 'a' && letter <= 'z'; }

/// The length of the UTF-8 character with which `text` starts. 0 if it is a control character, or
/// malformed.
std::size_t printable_length(std::string_view text) {
  const auto lead = static_cast<unsigned char>(text.front());
  const auto length = static_cast<std::size_t>(std::countl_one(lead));
  if (length == 0) return lead >= ' ' && lead != 0x7F ? 1 : 0;
  if (length == 1 || length > 4 || length > text.size()) return 0;

  char32_t code = lead & (0x7FU >> length);
  for (const char next : text.substr(1, length - 1)) {
    if ((next & 0xC0) != 0x80) return 0;
    code = code << 6 | (next & 0x3F);
  }
  constexpr char32_t kLowest[] = {0xA0, 0x800, 0x10000};  // By length. Below 0xA0 are controls.
  const bool surrogate = code >= 0xD800 && code < 0xE000;
  return code >= kLowest[length - 2] && code <= 0x10FFFF && !surrogate ? length : 0;
}

}  // namespace

std::string normalized(std::string_view text) {
  const std::size_t first = text.find_first_not_of(kWhiteSpace);
  if (first == std::string_view::npos) return {};
  std::string result(text.substr(first, text.find_last_not_of(kWhiteSpace) - first + 1));

  // Not `tolower`, which follows the program's locale.
  for (char& letter : result) {
    if (letter >= 'A' && letter <= 'Z') letter = static_cast<char>(letter - 'A' + 'a');
  }
  for (std::size_t i = 1; i + 1 < result.size(); ++i) {
    if (result[i] == '-' && is_lower_case(result[i + 1])) result[i] = '_';
  }
  return result;
}

std::string printable(std::string_view text) {
  constexpr std::string_view kDigits = "0123456789abcdef";
  std::string result;
  while (!text.empty()) {
    const std::size_t length = printable_length(text);
    const auto code = static_cast<unsigned char>(text.front());
    if (length == 0) result += {'\\', 'x', kDigits[code >> 4], kDigits[code & 0xF]};
    result += text.substr(0, length);
    text.remove_prefix(std::max<std::size_t>(length, 1));
  }
  return result;
}

std::string in_quotes(std::string_view text) {
  std::string result = "\"";
  result += printable(text.substr(0, kMaxQuotedBytes));
  result += text.size() > kMaxQuotedBytes ? "...\"" : "\"";
  return result;
}

std::string describe_duration(std::chrono::nanoseconds duration) {
  const auto milliseconds = std::chrono::ceil<std::chrono::milliseconds>(duration).count();
  return milliseconds % 1000 == 0 ? concat(milliseconds / 1000, " s") : concat(milliseconds, " ms");
}

}  // namespace symmem
