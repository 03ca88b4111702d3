#include "os/kernel_file.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <charconv>

#include <symmem/arithmetic.hpp>
#include "os/descriptor.hpp"
#include "os/system_call.hpp"

namespace symmem::os {

std::optional<std::string> read_kernel_file(const std::string& path, std::size_t enough) {
  const Descriptor file(::open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (!file) return std::nullopt;
  std::string text;
  std::array<char, 4 * kKiB> chunk{};
  while (text.size() < enough) {
    const ssize_t size =
        uninterrupted([&] { return ::read(file.get(), chunk.data(), chunk.size()); });
    if (size < 0) return std::nullopt;
    if (size == 0) break;
    text.append(chunk.data(), static_cast<std::size_t>(size));
  }
  return text;
}

std::vector<std::string_view> pieces(std::string_view text, char separator) {
  std::vector<std::string_view> found;
  while (!text.empty()) {
    const std::string_view piece = text.substr(0, text.find(separator));
    if (!piece.empty()) found.push_back(piece);
    text.remove_prefix(std::min(piece.size() + 1, text.size()));
  }
  return found;
}

std::optional<std::string_view> field(std::string_view text, std::string_view key) {
  for (const std::string_view line : pieces(text, '\n')) {
    if (line.starts_with(key)) {
      return line.substr(std::min(line.find_first_not_of(" \t:", key.size()), line.size()));
    }
  }
  return std::nullopt;
}

std::optional<std::size_t> number(std::string_view text, std::string_view key) {
  const std::string_view digits = field(text, key).value_or("");
  std::size_t value = 0;
  const auto parsed = std::from_chars(digits.data(), digits.data() + digits.size(), value);
  return parsed.ec == std::errc{} ? std::optional(value) : std::nullopt;
}

}  // namespace symmem::os
