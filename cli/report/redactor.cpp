#include "report/redactor.hpp"

#include <pwd.h>
#include <strings.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <algorithm>
#include <cctype>
#include <filesystem>
#include <stdexcept>
#include <utility>

#include "console.hpp"
#include "run/environment.hpp"

namespace symmem::cli {
namespace {

bool is_alphanumeric(char character) {
  return std::isalnum(static_cast<unsigned char>(character)) != 0;
}

/// The longest first, since one may hold another.
std::vector<std::string> in_order(std::vector<std::string> names) {
  std::erase_if(names, [](const std::string& name) { return name.empty() || name == "/"; });
  std::ranges::sort(names, std::greater(), &std::string::size);
  return names;
}

/// Replaces `name` in any case, wherever no letter or digit lengthens it.
void replace_name(std::string& text, const std::string& name, std::string_view substitute) {
  for (std::size_t at = 0; at + name.size() <= text.size(); ++at) {
    if (::strncasecmp(&text[at], name.c_str(), name.size()) != 0) continue;
    if (at > 0 && is_alphanumeric(text[at - 1]) && is_alphanumeric(name.front())) continue;
    if (is_alphanumeric(text[at + name.size()]) && is_alphanumeric(name.back())) continue;
    text.replace(at, name.size(), substitute);
    at += substitute.size() - 1;
  }
}

/// The kernel's files keep their path, and a traceback's files their name.
std::string redacted_path(const std::string& path) {
  static const Expression of_the_kernel("^/(dev|proc|sys)/");
  static const Expression of_code(R"(\.(py|so(\.[0-9]+)*|[ch](pp)?|cuh?)$)");
  if (of_the_kernel.is_found_in(path) && !path.starts_with("/dev/shm/")) return path;
  return of_code.is_found_in(path) ? "<path>" + path.substr(path.rfind('/')) : "<path>";
}

std::string without_addresses(std::string text) {
  static const Expression uuid(
      "(GPU-|MIG-)?[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}|GPU-[0-9a-f]{16}");
  static const Expression address(
      fmt::format(R"(\b[0-9]{{1,3}}(\.[0-9]{{1,3}}){{3}}\b)"        // IPv4
                  R"(|\b({0}:){{5,}}{0}\b)"                         // IPv6, or a network card
                  R"(|(\b{0}(:{0})*|\B)::{0}(:{0})*(\.[0-9]+)*\b)"  // IPv6 with zeros left out
                  R"(|\b[0-9a-f]{{4,8}}:[0-9a-f]{{2}}:[0-9a-f]{{2}}\.[0-7]\b)"  // PCI
                  R"(|\b0x[0-9a-f]{{9,}}\b)",                                   // Memory
                  "[0-9a-f]{1,4}"));
  text = uuid.replace(text, [](auto&) { return "<uuid>"; });
  return address.replace(text, [](auto&) { return "<address>"; });
}

}  // namespace

Expression::Expression(const std::string& pattern) {
  if (::regcomp(&compiled_, pattern.c_str(), REG_EXTENDED | REG_ICASE) != 0)
    throw std::logic_error("cannot compile the expression " + pattern);
}

bool Expression::is_found_in(const std::string& text) const {
  return ::regexec(&compiled_, text.c_str(), 0, nullptr, 0) == 0;
}

std::string Expression::replace(
    const std::string& text,
    const std::function<std::string(const std::string&)>& substitute) const {
  std::string result;
  for (regoff_t done = 0;;) {
    regmatch_t match{done, static_cast<regoff_t>(text.size())};
    if (::regexec(&compiled_, text.c_str(), 1, &match, REG_STARTEND) != 0)
      return result + text.substr(done);
    result += text.substr(done, match.rm_so - done);
    result += substitute(text.substr(match.rm_so, match.rm_eo - match.rm_so));
    done = match.rm_eo;
  }
}

Redactor::Redactor(std::vector<std::string> paths) {
  std::error_code ignored;
  paths.insert(paths.end(), {variable_or("HOME"), variable_or("TMPDIR"),
                             std::filesystem::current_path(ignored).string()});
  std::vector users{variable_or("USER"), variable_or("LOGNAME"), variable_or("SUDO_USER")};
  if (const passwd* account = ::getpwuid(::getuid())) {
    users.emplace_back(account->pw_name);
    paths.emplace_back(account->pw_dir);
  }
  std::erase_if(paths, [](const std::string& path) { return !path.starts_with('/'); });

  utsname system{};
  ::uname(&system);
  std::vector<std::string> hosts;
  for (const std::string& host : {std::string(system.nodename), variable_or("HOSTNAME")}) {
    const std::size_t dot = host.find('.');
    hosts.insert(hosts.end(), {host, host.substr(0, dot), host.substr(dot + 1)});
  }
  folders_ = in_order(std::move(paths));
  hosts_ = in_order(std::move(hosts));
  users_ = in_order(std::move(users));
}

std::string Redactor::without_paths(std::string text) const {
  static const Expression path(
      fmt::format(R"("/[^"]*"|'/[^']*'|^/[^:]*)"         // One with a known end may hold spaces.
                  R"(|(\B|~{0}*)/{0}+|{0}*/{0}*/{0}*)",  // Otherwise, a word that starts with a
                                                         // slash or has two.
                  R"([^][:space:]"'`,;:=(){}[])"));
  for (const std::string& folder : folders_) replace_name(text, folder, "/folder");
  return path.replace(text, [](const std::string& found) {
    if (found.front() != '"' && found.front() != '\'') return redacted_path(found);
    return found.front() + redacted_path(found.substr(1, found.size() - 2)) + found.back();
  });
}

std::string Redactor::operator()(std::string text) const {
  static const Expression domain(R"(<host>(\.[[:alnum:]-]+)+)");
  text = without_addresses(without_paths(std::move(text)));
  for (const std::string& host : hosts_) replace_name(text, host, "<host>");
  text = domain.replace(text, [](auto&) { return "<host>"; });
  for (const std::string& user : users_) replace_name(text, user, "<user>");
  return text;
}

}  // namespace symmem::cli
