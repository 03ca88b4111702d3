#include "destination.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <random>
#include <system_error>

#include <symmem/text.hpp>

#include "open_file.hpp"

namespace symmem::cli {
namespace {

namespace fs = std::filesystem;

constexpr int kMostLinks = 40;  // As in the kernel.

/// A new file beside `target`, which goes again unless it has been renamed.
class Draft {
 public:
  Draft(const fs::path& target, mode_t mode)
      : path_(target.parent_path() /
              (".symmem-" + std::to_string(std::random_device()()) + ".new")),
        file_(::open(path_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode)) {}
  Draft(const Draft&) = delete;
  Draft& operator=(const Draft&) = delete;
  ~Draft() {
    if (file_.valid()) ::unlink(path_.c_str());
  }

  [[nodiscard]] const fs::path& path() const noexcept { return path_; }
  /// Negative, with `errno` set, if it could not be made.
  [[nodiscard]] int descriptor() const noexcept { return file_.descriptor; }

 private:
  fs::path path_;
  OpenFile file_;
};

}  // namespace

Destination::Destination(const std::string& path) : failure_("cannot write " + printable(path)) {
  follow_links(path);
  if (descriptor_) {
    const int flags = ::fcntl(*descriptor_, F_GETFL);
    require(flags >= 0 && (flags & O_ACCMODE) != O_RDONLY, EBADF);
    return;
  }
  struct stat status{};
  if (::stat(target_.c_str(), &status) == 0) {
    require(!S_ISDIR(status.st_mode), EISDIR);
    require(!S_ISSOCK(status.st_mode), ENXIO);
    require(::access(target_.c_str(), W_OK) == 0);
    stream_ = !S_ISREG(status.st_mode);
  } else {
    require(errno == ENOENT);
  }
  if (!stream_) require_replaceable();
}

void Destination::write(std::string_view text) const {
  if (descriptor_) {
    write_all(*descriptor_, text);
  } else if (stream_) {
    const OpenFile file(::open(target_.c_str(), O_WRONLY | O_NOCTTY | O_CLOEXEC));
    require(file.valid());
    write_all(file.descriptor, text);
  } else {
    replace(text);
  }
}

/// One link at a time, since the last may lead to nothing yet, or to a descriptor.
void Destination::follow_links(const std::string& path) {
  require(!path.empty(), ENOENT);
  target_ = fs::absolute(path);
  for (int links = 0; links <= kMostLinks; ++links) {
    std::error_code error;
    const fs::path folder = fs::canonical(target_.parent_path(), error);
    require(!error, error.value());
    target_ = folder / target_.filename();
    if (!fs::is_symlink(target_, error)) return;
    if (folder == fs::canonical("/proc/self/fd", error)) {
      descriptor_ = std::stoi(target_.filename());
      return;
    }
    if (fs::is_other(target_, error)) return;  // Another process's pipe has no path to follow.
    target_ = folder / fs::read_symlink(target_);
  }
  require(false, ELOOP);
}

void Destination::require_replaceable() const {
  const Draft trial(target_, 0600);
  require(trial.descriptor() >= 0);

  struct statx old{};
  struct stat folder{};
  if (::statx(AT_FDCWD, target_.c_str(), 0, STATX_UID, &old) != 0) return;
  constexpr unsigned kMountRoot = 0x2000;  // STATX_ATTR_MOUNT_ROOT, which older headers lack.
  require((old.stx_attributes & kMountRoot) == 0, EBUSY);
  require(::stat(target_.parent_path().c_str(), &folder) == 0);
  // In a sticky folder such as /tmp, only an owner may replace a file.
  const uid_t user = ::geteuid();
  const bool owner = user == 0 || user == old.stx_uid || user == folder.st_uid;
  require(owner || (folder.st_mode & S_ISVTX) == 0, EPERM);
}

void Destination::replace(std::string_view text) const {
  struct stat old{};
  const bool exists = ::stat(target_.c_str(), &old) == 0;
  const Draft draft(target_, exists ? 0600 : 0666);
  const int file = draft.descriptor();
  require(file >= 0);
  if (exists) {
    // Only root may give a file away, and others only to a group of their own.
    [[maybe_unused]] const bool kept =
        ::fchown(file, old.st_uid, old.st_gid) == 0 || ::fchown(file, ::geteuid(), old.st_gid) == 0;
    require(::fchmod(file, old.st_mode & ALLPERMS) == 0);
  }
  write_all(file, text);
  require(::fsync(file) == 0 && std::rename(draft.path().c_str(), target_.c_str()) == 0);
}

void Destination::write_all(int descriptor, std::string_view text) const {
  while (!text.empty()) {
    const ssize_t written = ::write(descriptor, text.data(), text.size());
    require(written >= 0 || errno == EINTR);
    if (written > 0) text.remove_prefix(static_cast<std::size_t>(written));
  }
}

void Destination::require(bool condition, int error) const {
  if (condition) return;
  throw std::system_error(error != 0 ? error : errno, std::generic_category(), failure_);
}

}  // namespace symmem::cli
