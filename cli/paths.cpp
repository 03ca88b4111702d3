#include "paths.hpp"

#include <algorithm>
#include <array>
#include <filesystem>
#include <ranges>

#include <symmem/text.hpp>

#include "console.hpp"
#include "run/process.hpp"

namespace symmem::cli {
namespace {

struct InstalledPart {
  std::string_view name;
  std::string_view from_command;  // The path from the command's folder.

  [[nodiscard]] std::filesystem::path path() const {
    return (std::filesystem::path(own_path()).parent_path() / from_command).lexically_normal();
  }
};

constexpr std::array kInstalledParts{
    InstalledPart{"include", SYMMEM_HEADERS},
    InstalledPart{"lib", SYMMEM_LIBRARIES},
    InstalledPart{"cmake", SYMMEM_LIBRARIES "/cmake/symmem"},
    InstalledPart{"nccl", SYMMEM_LIBRARIES "/symmem/nccl/lib/libnccl.so.2"},
    InstalledPart{"nccl-home", SYMMEM_LIBRARIES "/symmem/nccl"},
};

}  // namespace

std::string list_parts() {
  return fmt::to_string(
      fmt::join(kInstalledParts | std::views::transform(&InstalledPart::name), ", "));
}

std::filesystem::path benchmarks_folder() {
  return InstalledPart{"benchmarks", SYMMEM_BENCHMARKS}.path();
}

std::string format_paths() {
  std::string lines;
  for (const InstalledPart& part : kInstalledParts) {
    if (exists(part.path())) lines += fmt::format("{:<11}{}\n", part.name, part.path().string());
  }
  return lines;
}

std::string format_path(std::string_view name) {
  const auto* part = std::ranges::find(kInstalledParts, normalized(name),
                                       [](const auto& known) { return normalized(known.name); });
  require(part != kInstalledParts.end(), "{} is not one of {}", in_quotes(name), list_parts());
  const std::filesystem::path path = part->path();
  if (exists(path)) return path.string() + "\n";
  throw Error(ErrorCode::unsupported,
              fmt::format("there is no {}: {}", printable(path.string()),
                          part->name.starts_with("nccl") ? "it is built only with the CUDA back end"
                                                         : "this build has not been installed"));
}

}  // namespace symmem::cli
