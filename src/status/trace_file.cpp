#include "status/trace_file.hpp"

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include <algorithm>
#include <charconv>
#include <chrono>
#include <thread>
#include <utility>

#include "base/fail.hpp"
#include "base/text.hpp"
#include "os/running_clock.hpp"
#include "os/system_call.hpp"

namespace symmem::status {
namespace {

using namespace std::chrono_literals;

// The first line has two numbers of a fixed width, which writers read and change in place.
constexpr std::string_view kBeforeOrigin =
    R"({"otherData":{"format":"symmem-trace","version":1,"origin_unix_ns":)";
constexpr std::string_view kBeforeNumbers = R"(,"last_id":)";
constexpr std::string_view kOpening =
    R"(},"displayTimeUnit":"ns","traceEvents":[)"
    R"({"ph":"i","s":"g","name":"trace begins","pid":0,"tid":0,"ts":0})"
    "\n";
constexpr std::string_view kClosing = "]}\n";
constexpr std::size_t kNumberWidth = 20;
constexpr std::size_t kOriginOffset = kBeforeOrigin.size();
constexpr std::size_t kNumbersOffset = kOriginOffset + kNumberWidth + kBeforeNumbers.size();
constexpr std::size_t kLongestLine = 16384;

// The bytes that are locked. These are a process's locks, so a forked child does not prolong them.
constexpr int kWritingByte = 0;
constexpr int kInUseByte = 1;  // Shared by all that have the file open.

/// A process may be stopped while it writes.
constexpr auto kLockPatience = 20s;

struct flock byte_lock(int byte, int type) {
  struct flock lock = {};
  lock.l_type = static_cast<short>(type);
  lock.l_whence = SEEK_SET;
  lock.l_start = byte;
  lock.l_len = 1;
  return lock;
}

bool set_lock(const os::Descriptor& file, int byte, int type) {
  struct flock lock = byte_lock(byte, type);
  return ::fcntl(file.get(), F_SETLK, &lock) == 0;
}

std::string padded(std::int64_t number) {
  const std::string digits = concat(number);
  return std::string(kNumberWidth - digits.size(), ' ') + digits;
}

template <class Clock>
std::int64_t now_ns() {
  return std::chrono::nanoseconds(Clock::now().time_since_epoch()).count();
}

/// The wall clock less the monotonic one. Only setting the time changes that, so the processes of a
/// machine agree on it. An interrupted reading is too low, so this takes the highest of several.
std::int64_t wall_clock_offset_ns() {
  std::int64_t offset = INT64_MIN;
  for (int reading = 0; reading < 16; ++reading) {
    const std::int64_t wall = now_ns<std::chrono::system_clock>();
    offset = std::max(offset, wall - now_ns<std::chrono::steady_clock>());
  }
  return offset;
}

}  // namespace

TraceFile::Lock::Lock(const TraceFile& file) : file_(file) {
  const auto deadline = os::RunningClock::now() + kLockPatience;
  while (!set_lock(file.file_, kWritingByte, F_WRLCK)) {
    if (errno != EAGAIN && errno != EACCES) file.fail_to("lock");
    if (os::RunningClock::now() > deadline) {
      fail(ErrorCode::system, "another process has kept the trace ", printable(file.path_),
           " locked for ", describe_duration(kLockPatience));
    }
    std::this_thread::sleep_for(1ms);
  }
}

TraceFile::Lock::~Lock() { set_lock(file_.file_, kWritingByte, F_UNLCK); }

TraceFile::TraceFile(std::string path)
    : path_(std::move(path)),
      file_(::open(path_.c_str(), O_RDWR | O_CREAT | O_CLOEXEC | O_NOCTTY | O_NONBLOCK, 0666)) {
  struct stat status = {};
  if (!file_ || ::fstat(file_.get(), &status) != 0) fail_to("open");
  require(S_ISREG(status.st_mode), "SYMMEM_TRACE: ", printable(path_), " is not a regular file");
  id_ = {status.st_dev, status.st_ino};

  const Lock lock(*this);
  struct flock user = byte_lock(kInUseByte, F_WRLCK);
  if (::fcntl(file_.get(), F_GETLK, &user) != 0) fail_to("lock");
  if (user.l_type == F_UNLCK) begin();
  if (!set_lock(file_, kInUseByte, F_RDLCK)) fail_to("lock");
  clock_offset_ns_ = wall_clock_offset_ns() - read_number(kOriginOffset);
}

bool TraceFile::is_unlinked() const noexcept {
  struct stat status = {};
  return ::fstat(file_.get(), &status) != 0 || status.st_nlink == 0;
}

int TraceFile::take_numbers(const Lock& /*lock*/, int count) const {
  const std::int64_t last = read_number(kNumbersOffset);
  write_at(kNumbersOffset, padded(last + count));
  return static_cast<int>(last + 1);
}

void TraceFile::append(const Lock& /*lock*/, std::string_view lines) const {
  const off_t size = ::lseek(file_.get(), 0, SEEK_END);
  if (size < 0) fail_to("read");
  std::string tail(std::min<std::size_t>(size, kLongestLine), '\0');
  const std::size_t start = size - tail.size();
  if (::pread(file_.get(), tail.data(), tail.size(), start) != std::ssize(tail)) fail_to("read");

  // A writer that was killed has left no closing line, and perhaps part of an event.
  if (tail.ends_with(kClosing)) tail.resize(tail.size() - kClosing.size());
  const std::size_t end = start + (tail.rfind('\n') + 1);
  const auto close_after = [&](std::size_t bytes) {
    if (::ftruncate(file_.get(), end + bytes) != 0) fail_to("write");
    write_at(end + bytes, kClosing);
  };
  try {
    write_at(end, lines);
    close_after(lines.size());
  } catch (const Error&) {
    close_after(0);  // On a full disk, the events so far stay readable.
    throw;
  }
}

void TraceFile::begin() const {
  if (::ftruncate(file_.get(), 0) != 0) fail_to("write");
  write_at(0, concat(kBeforeOrigin, padded(now_ns<std::chrono::system_clock>()), kBeforeNumbers,
                     padded(0), kOpening, kClosing));
}

std::int64_t TraceFile::read_number(std::size_t offset) const {
  std::array<char, kNumberWidth> text = {};
  if (::pread(file_.get(), text.data(), text.size(), offset) < 0) fail_to("read");
  const char* first = std::ranges::find_if(text, [](char letter) { return letter != ' '; });
  std::int64_t number = -1;
  if (std::from_chars(first, text.cend(), number).ptr != text.cend() || number < 0) {
    fail(ErrorCode::system, "another program has changed the trace ", printable(path_));
  }
  return number;
}

void TraceFile::write_at(std::size_t offset, std::string_view text) const {
  rlimit limit = {};  // The kernel enforces it with a fatal signal.
  if (::getrlimit(RLIMIT_FSIZE, &limit) == 0 && offset + text.size() > limit.rlim_cur) {
    errno = EFBIG;
    fail_to("write");
  }
  while (!text.empty()) {
    const ssize_t written =
        os::uninterrupted([&] { return ::pwrite(file_.get(), text.data(), text.size(), offset); });
    if (written < 0) fail_to("write");
    text.remove_prefix(written);
    offset += written;
  }
}

void TraceFile::fail_to(std::string_view action) const {
  const int error = errno;
  os::fail_to(concat(action, " the trace ", printable(path_), " (SYMMEM_TRACE)"), error);
}

}  // namespace symmem::status
