#pragma once

#include <regex.h>

#include <functional>
#include <string>
#include <string_view>
#include <vector>

namespace symmem::cli {

/// A POSIX extended expression that ignores case. `std::regex` overflows the stack on long lines.
class Expression {
 public:
  explicit Expression(const std::string& pattern);
  Expression(const Expression&) = delete;
  Expression& operator=(const Expression&) = delete;
  ~Expression() { ::regfree(&compiled_); }

  [[nodiscard]] bool is_found_in(const std::string& text) const;

  /// The text with each match replaced by what `substitute` makes of it.
  [[nodiscard]] std::string replace(
      const std::string& text,
      const std::function<std::string(const std::string&)>& substitute) const;

 private:
  regex_t compiled_{};
};

/// Takes out of a text what could tell whose machine this is: the names of its host and user,
/// paths, addresses and UUIDs. It leaves `<host>`, `<path>` and so on.
class Redactor {
 public:
  /// It asks the system for the names and folders, beyond `paths`, which the user has given.
  explicit Redactor(std::vector<std::string> paths);

  [[nodiscard]] std::string operator()(std::string text) const;

 private:
  [[nodiscard]] std::string without_paths(std::string text) const;

  std::vector<std::string> folders_;  // They may hold spaces, where any other path is taken to end.
  std::vector<std::string> hosts_;
  std::vector<std::string> users_;
};

}  // namespace symmem::cli
