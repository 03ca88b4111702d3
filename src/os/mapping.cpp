#include "os/mapping.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <cstdint>

#include <symmem/arithmetic.hpp>
#include "os/system_call.hpp"

namespace symmem::os {

std::size_t page_size() noexcept { return static_cast<std::size_t>(::sysconf(_SC_PAGESIZE)); }

std::size_t Mapping::alignment_for(std::size_t bytes) noexcept {
  constexpr std::size_t kHugePageBytes = 2 * kMiB;
  return bytes >= kHugePageBytes ? kHugePageBytes : page_size();
}

Mapping::Mapping(std::size_t bytes)
    : reserved_bytes_(bytes + alignment_for(bytes)),
      reserved_(::mmap(nullptr, reserved_bytes_, PROT_NONE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0)) {
  if (reserved_ == MAP_FAILED) fail_to("reserve addresses");
  const auto start = reinterpret_cast<std::uintptr_t>(reserved_);
  data_ = static_cast<std::byte*>(reserved_) + (round_up(start, alignment_for(bytes)) - start);
}

Mapping::Mapping(const Descriptor& file, std::size_t bytes) : Mapping(bytes) {
  place(0, file, bytes);
}

Mapping::~Mapping() { ::munmap(reserved_, reserved_bytes_); }

// NOLINTNEXTLINE(readability-make-member-function-const): it changes what the addresses hold.
void Mapping::place(std::size_t offset, const Descriptor& file, std::size_t bytes) {
  if (::mmap(data_ + offset, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, file.get(),
             0) == MAP_FAILED) {
    fail_to("map shared memory");
  }
  if (::madvise(data_ + offset, bytes, MADV_DONTDUMP) != 0) {
    fail_to("keep shared memory out of core dumps");
  }
}

void Mapping::include_in_core_dumps(std::byte* data, std::size_t bytes) {
  if (::madvise(data, bytes, MADV_DODUMP) != 0) fail_to("include shared memory in core dumps");
}

}  // namespace symmem::os
