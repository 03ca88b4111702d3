#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

namespace symmem::cli {

/// Where a result will go. A file is replaced in one step, behind any symbolic links, and keeps its
/// owner and permissions. A pipe, a device or a descriptor such as /dev/stdout is written to.
class Destination {
 public:
  /// Throws `std::system_error` unless `write` could work now. Changes nothing.
  explicit Destination(const std::string& path);

  /// The file itself, which need not exist.
  [[nodiscard]] const std::filesystem::path& target() const noexcept { return target_; }

  /// The descriptor of this process that the path names, if it does.
  [[nodiscard]] std::optional<int> descriptor() const noexcept { return descriptor_; }

  /// Whether `write` replaces what was written before.
  [[nodiscard]] bool is_file() const noexcept { return !descriptor_ && !stream_; }

  void write(std::string_view text) const;

 private:
  void follow_links(const std::string& path);
  void require_replaceable() const;
  void replace(std::string_view text) const;
  void write_all(int descriptor, std::string_view text) const;
  /// Throws with `error`, or else with `errno`.
  void require(bool condition, int error = 0) const;

  std::string failure_;  // How an error starts.
  std::filesystem::path target_;
  std::optional<int> descriptor_;
  bool stream_ = false;
};

}  // namespace symmem::cli
