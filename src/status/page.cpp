#include "status/page.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <atomic>

#include <symmem/arithmetic.hpp>
#include <symmem/limits.hpp>

#include "base/fail.hpp"
#include "os/memory_file.hpp"
#include "os/system_call.hpp"

namespace symmem::status {
namespace {

/// Changes with the layout of the header. The body has a version of its own.
constexpr std::uint32_t kPageVersion = 1;

using PageText = std::array<char, 256>;

struct PageHeader {
  std::atomic<std::uint32_t> version;  // First in every version, and stored last.
  std::uint64_t bytes;                 // Of the whole page.
  TraceMarks marks;

  os::Token group;
  PageText name;
  PageText description;
  int rank;
  int size;
  int gpu;
  pid_t process;
  std::int64_t joined_ns;
  std::array<int, kMaxNetworkRanks> global_ranks;
};

std::size_t whole_pages(std::size_t bytes) { return round_up(bytes, os::page_size()); }

std::size_t body_offset() { return whole_pages(sizeof(PageHeader)); }

PageHeader& header_at(std::byte* page) { return *reinterpret_cast<PageHeader*>(page); }

void require_sound(bool condition, std::string_view flaw) {
  if (!condition) fail(ErrorCode::mismatch, "its status page is damaged: ", flaw);
}

/// A file that could shrink would raise SIGBUS in its reader.
std::size_t sealed_size(const os::Descriptor& file) {
  const int seals = ::fcntl(file.get(), F_GET_SEALS);
  struct stat status = {};
  if (::fstat(file.get(), &status) != 0) os::fail_to("read a status page");
  require_sound(seals >= 0 && (seals & F_SEAL_SHRINK) != 0, "its size is not sealed");
  return static_cast<std::size_t>(status.st_size);
}

Identity identity_in(const PageHeader& header) {
  const auto text = [](const PageText& letters) {
    return std::string(letters.begin(), std::ranges::find(letters, '\0'));
  };
  Identity identity{.group = header.group,
                    .name = text(header.name),
                    .description = text(header.description),
                    .global_ranks = {},
                    .rank = header.rank,
                    .size = header.size,
                    .gpu = header.gpu,
                    .process = header.process,
                    .joined_ns = header.joined_ns};
  require_sound(
      identity.rank >= 0 && identity.rank < identity.size && identity.size <= kMaxNetworkRanks,
      "it names no rank of a group");
  identity.global_ranks.assign(header.global_ranks.begin(),
                               header.global_ranks.begin() + identity.size);
  return identity;
}

}  // namespace

Page::Page(std::size_t body_bytes)
    : file_(os::create_memory_file(body_offset() + whole_pages(body_bytes), 1, kLabel)),
      mapping_(file_, body_offset() + whole_pages(body_bytes)),
      body_(mapping_.data() + body_offset(), whole_pages(body_bytes)) {}

void Page::publish(const Identity& identity) const {
  PageHeader& header = header_at(mapping_.data());
  header.bytes = body_offset() + body_.size();
  header.group = identity.group;
  identity.name.copy(header.name.data(), header.name.size() - 1);
  identity.description.copy(header.description.data(), header.description.size() - 1);
  header.rank = identity.rank;
  header.size = identity.size;
  header.gpu = identity.gpu;
  header.process = identity.process;
  header.joined_ns = identity.joined_ns;
  std::ranges::copy(identity.global_ranks, header.global_ranks.begin());
  header.version.store(kPageVersion, std::memory_order_release);  // Pairs with `PageView::open`.
}

std::optional<PageView> PageView::open(const os::Descriptor& file, Access access) {
  std::uint32_t version = 0;  // A page that is still being made may be empty, and not yet sealed.
  if (::pread(file.get(), &version, sizeof version, 0) < 0) os::fail_to("read a status page");
  if (version == 0) return std::nullopt;
  if (version != kPageVersion) {
    fail(ErrorCode::mismatch, "its status page has version ", version, ", and this symmem reads ",
         "version ", kPageVersion, "; use the symmem that the job runs");
  }
  const std::size_t bytes = sealed_size(file);
  require_sound(bytes >= body_offset(), "it is cut short");

  const int protection = access == Access::trace ? PROT_READ | PROT_WRITE : PROT_READ;
  void* page = ::mmap(nullptr, bytes, protection, MAP_SHARED, file.get(), 0);
  if (page == MAP_FAILED) os::fail_to("map a status page");
  PageView view;
  view.mapping_ = {static_cast<std::byte*>(page), [bytes](void* data) { ::munmap(data, bytes); }};
  const PageHeader& header = header_at(view.mapping_.get());
  require_sound(header.version.load(std::memory_order_acquire) == version && header.bytes == bytes,
                "it does not have the size that it states");
  view.identity_ = identity_in(header);
  view.body_ = {view.mapping_.get() + body_offset(), bytes - body_offset()};
  return view;
}

TraceMarks& PageView::marks() const noexcept { return header_at(mapping_.get()).marks; }

}  // namespace symmem::status
