#include "backend/host/memory.hpp"

#include <pthread.h>
#include <sys/mman.h>

#include <cstdint>
#include <cstdlib>
#include <map>
#include <mutex>
#include <utility>

#include <symmem/arithmetic.hpp>
#include "base/checked.hpp"
#include "base/fail.hpp"
#include "base/immortal.hpp"
#include "os/machine.hpp"
#include "os/memory_file.hpp"
#include "os/system_call.hpp"

namespace symmem::host {
namespace {

/// As on a GPU, so that a program may count on it for both.
constexpr std::size_t kAlignment = 256;

class Plain final : public backend::Allocation {
 public:
  Plain(std::size_t bytes, std::size_t alignment) {
    os::require_memory(bytes);
    void* block = nullptr;
    if (const int error = ::posix_memalign(&block, alignment, bytes); error != 0) {
      os::fail_to(concat("allocate ", bytes, " bytes"), error);
    }
    data = static_cast<std::byte*>(block);
    size = bytes;
    host_accessible = true;
  }
  Plain(const Plain&) = delete;
  Plain& operator=(const Plain&) = delete;
  ~Plain() override { std::free(data); }
};

class Locked final : public backend::Allocation {
 public:
  Locked(void* start, std::size_t bytes, std::unique_ptr<Plain> owned) : owned_(std::move(owned)) {
    if (::mlock(start, bytes) != 0) {
      const int error = errno;
      os::fail_to(concat("lock ", bytes, " bytes in memory (see ulimit -l)"), error);
    }
    data = static_cast<std::byte*>(start);
    size = bytes;
    host_accessible = true;
  }
  Locked(const Locked&) = delete;
  Locked& operator=(const Locked&) = delete;
  ~Locked() override { ::munlock(data, size); }

 private:
  std::unique_ptr<Plain> owned_;
};

struct Registry {
  // A forked child may allocate, so it must not inherit the mutex locked.
  Registry() {
    const auto unlock = [] { immortal<Registry>().mutex.unlock(); };
    ::pthread_atfork([] { immortal<Registry>().mutex.lock(); }, unlock, unlock);
  }

  std::mutex mutex;
  std::map<std::uintptr_t, std::weak_ptr<Shareable>> by_address;
};

std::shared_ptr<Shareable> last_at_or_before(const void* data) {
  auto& registry = immortal<Registry>();
  const std::scoped_lock lock(registry.mutex);
  auto entry = registry.by_address.upper_bound(address_of(data));
  return entry == registry.by_address.begin() ? nullptr : (--entry)->second.lock();
}

}  // namespace

std::shared_ptr<backend::Allocation> allocate_plain(std::size_t bytes) {
  return std::make_shared<Plain>(bytes, kAlignment);
}

// Whole pages, because locks do not nest: unlocking one allocation must not unlock its neighbour.
std::shared_ptr<backend::Allocation> allocate_locked(std::size_t bytes) {
  auto pages = std::make_unique<Plain>(round_up(bytes, os::page_size()), os::page_size());
  std::byte* data = pages->data;
  return std::make_shared<Locked>(data, bytes, std::move(pages));
}

std::shared_ptr<backend::Allocation> lock_pages(void* data, std::size_t bytes) {
  return std::make_shared<Locked>(data, bytes, nullptr);
}

File File::create(std::size_t bytes, int ranks) {
  return {std::make_shared<const os::Descriptor>(os::create_memory_file(bytes, ranks)),
          os::random_token(), bytes};
}

std::shared_ptr<Shareable> Shareable::allocate(std::size_t bytes) {
  File file = File::create(bytes);
  auto mapping = std::make_shared<os::Mapping>(*file.descriptor, bytes);
  std::byte* data = mapping->data();
  return adopt(std::move(file), std::move(mapping), data);
}

std::shared_ptr<Shareable> Shareable::adopt(File file, std::shared_ptr<os::Mapping> mapping,
                                            std::byte* data) {
  os::Mapping::include_in_core_dumps(data, file.bytes);
  std::shared_ptr<Shareable> memory(new Shareable);
  memory->data = data;
  memory->size = file.bytes;
  memory->host_accessible = true;
  memory->file_ = std::move(file);
  memory->mapping_ = std::move(mapping);

  auto& registry = immortal<Registry>();
  const std::scoped_lock lock(registry.mutex);
  registry.by_address[address_of(data)] = memory;
  return memory;
}

// Erase the entry before the mapping is released, after which its address may be reused.
Shareable::~Shareable() {
  auto& registry = immortal<Registry>();
  const std::scoped_lock lock(registry.mutex);
  registry.by_address.erase(address_of(data));
}

std::shared_ptr<Shareable> Shareable::containing(const void* data, std::size_t bytes) {
  std::shared_ptr<Shareable> memory = last_at_or_before(data);
  if (!memory || address_of(data) - address_of(memory->data) >= memory->size) {
    fail(ErrorCode::invalid_argument,
         "this host memory cannot be shared, because it is private to its process: take it from "
         "Device::allocate with MemoryKind::shareable, or from Group::allocate");
  }
  const std::size_t offset = address_of(data) - address_of(memory->data);
  require(bytes <= memory->size - offset, bytes, " bytes at offset ", offset,
          " run past the end of their allocation of ", memory->size);
  return memory;
}

}  // namespace symmem::host
