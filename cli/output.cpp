#include "output.hpp"

#include <unistd.h>

#include "run/process.hpp"

namespace symmem::cli {

Output::Output(int rank, const std::optional<std::string>& json_path) {
  if (rank != 0) return;
  if (json_path) json_.emplace(*json_path == "-" ? "/proc/self/fd/1" : *json_path);
  text_ = json_ && json_->descriptor() == STDOUT_FILENO ? stderr : stdout;
}

void Output::show(const std::string& text) const {
  if (text_ == nullptr) return;
  check(std::fputs(text.c_str(), text_) < 0 ? -1 : std::fflush(text_), "cannot write the results");
}

void Output::save(const std::string& json) const {
  if (json_) json_->write(json);
}

void Output::save_draft(const std::string& json) const {
  if (json_ && json_->is_file()) json_->write(json);
}

void require_writable(const std::optional<std::string>& json_path) {
  const Output trial(0, json_path);
}

}  // namespace symmem::cli
