#pragma once

#include <cstdio>
#include <optional>
#include <string>

#include "destination.hpp"

namespace symmem::cli {

/// Where a rank's results go. Only rank 0's go anywhere.
class Output {
 public:
  /// Throws if `json_path` cannot be written. `-` is standard output, and moves the text to
  /// standard error.
  Output(int rank, const std::optional<std::string>& json_path);

  void show(const std::string& text) const;
  void save(const std::string& json) const;

  /// Saves only to a file, which the next save replaces.
  void save_draft(const std::string& json) const;

 private:
  std::FILE* text_ = nullptr;
  std::optional<Destination> json_;
};

/// For a process that starts ranks, so that it can refuse before they do.
void require_writable(const std::optional<std::string>& json_path);

}  // namespace symmem::cli
