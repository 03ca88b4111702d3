#include "backend/host/mapper.hpp"

#include <algorithm>
#include <utility>
#include <vector>

#include <symmem/arithmetic.hpp>
#include "backend/host/memory.hpp"
#include "backend/host/scratch.hpp"
#include "base/fail.hpp"
#include "base/immortal.hpp"
#include "base/weak_cache.hpp"
#include "os/mapping.hpp"
#include "os/memory_limits.hpp"

namespace symmem::host {
namespace {

using backend::AllocationId;
using backend::Window;
using bootstrap::Payload;
using bootstrap::Team;

/// What a rank sends to its peers along with its file's descriptor.
struct SharedRange {
  AllocationId id;
  std::size_t file_bytes;
  std::size_t offset;  // Of the rank's range.
};

Payload offer(const File& file, std::size_t offset) {
  return Payload::of(SharedRange{file.id, file.bytes, offset}, file.descriptor);
}

/// Every rank's whole file, side by side.
struct Row {
  std::shared_ptr<os::Mapping> mapping;
  Window window;  // Without an owner.
};

/// One mapping of the same files serves the whole process. So a repeated rendezvous maps nothing,
/// whatever its range, and ranks that are threads use the same addresses, as ThreadSanitizer needs.
Row map_row(const std::vector<Payload>& payloads) {
  std::vector<SharedRange> offers;
  std::vector<AllocationId> ids;
  std::size_t widest = 0;
  for (const Payload& payload : payloads) {
    const SharedRange& theirs = offers.emplace_back(payload.as<SharedRange>());
    ids.push_back(theirs.id);
    widest = std::max(widest, theirs.file_bytes);
  }
  const std::size_t stride = round_up(widest, os::Mapping::alignment_for(widest));

  Row row;
  row.mapping = immortal<WeakCache<std::vector<AllocationId>, os::Mapping>>().get(ids, [&] {
    auto mapping = std::make_shared<os::Mapping>(stride * offers.size());
    for (std::size_t rank = 0; rank < offers.size(); ++rank) {
      mapping->place(rank * stride, *payloads[rank].descriptor, offers[rank].file_bytes);
    }
    return mapping;
  });
  for (std::size_t rank = 0; rank < offers.size(); ++rank) {
    row.window.peers.push_back(row.mapping->data() + (rank * stride) + offers[rank].offset);
  }
  const auto like_first = [&](const SharedRange& theirs) {
    return theirs.offset == offers[0].offset;
  };
  if (std::ranges::all_of(offers, like_first)) {
    row.window.base = row.window.peers[0];
    row.window.stride = stride;
  }
  return row;
}

/// Collective. Throws at once if the ranks' allocations together exceed the memory of the machine,
/// or of a cgroup that they share. Otherwise they would fail only after filling it.
void require_room(Team& team, std::size_t bytes) {
  constexpr std::size_t kWorthAsking = 16 * kMiB;
  if (bytes < kWorthAsking) return;
  using Limit = os::MemoryLimits::Limit;
  const std::vector<Limit> limits =
      team.gather_values("checking memory", [] { return os::MemoryLimits().tightest(); });
  for (const Limit& limit : limits) {
    const auto ranks =
        static_cast<std::size_t>(std::ranges::count(limits, limit.cgroup, &Limit::cgroup));
    if (bytes > limit.bytes / ranks) {
      fail(ErrorCode::out_of_memory, "cannot allocate ", bytes, " bytes for each of ", ranks,
           " ranks: ", limit.cgroup == 0 ? "the machine has " : "their cgroup is limited to ",
           limit.bytes);
    }
  }
}

class Mapper final : public backend::Mapper {
 public:
  Window allocate(Team& team, std::size_t bytes, bool /*multicast*/) override {
    require_room(team, bytes);
    File file;
    const std::vector<Payload> payloads = team.gather("allocating memory", [&] {
      file = File::create(bytes, team.size());
      return offer(file, 0);
    });
    Window window;
    team.agree("mapping memory", [&] {
      Row row = map_row(payloads);
      window = std::move(row.window);
      window.owner =
          Shareable::adopt(std::move(file), std::move(row.mapping), window.peers[team.rank()]);
    });
    return window;
  }

  Window allocate_scratch(Team& team, const backend::ScratchRequest& request) override {
    const Window window = allocate(team, request.bytes, request.multicast);
    const File& file = Shareable::containing(window.peers[team.rank()], request.bytes)->file();
    return as_scratch(window, std::make_shared<Scratch>(request, file.descriptor));
  }

  AllocationId identify(const void* data, std::size_t bytes) override {
    return Shareable::containing(data, bytes)->file().id;
  }

  Window map(Team& team, void* data, std::size_t bytes, bool /*multicast*/) override {
    auto* start = static_cast<std::byte*>(data);
    std::shared_ptr<Shareable> memory;
    const std::vector<Payload> payloads = team.gather("sharing memory", [&] {
      memory = Shareable::containing(data, bytes);
      return offer(memory->file(), static_cast<std::size_t>(start - memory->data));
    });
    Window window;
    team.agree("mapping memory", [&] {
      Row row = map_row(payloads);
      window = std::move(row.window);
      window.peers[team.rank()] = start;
      using Owners = std::pair<std::shared_ptr<Shareable>, std::shared_ptr<os::Mapping>>;
      window.owner = std::make_shared<Owners>(std::move(memory), std::move(row.mapping));
    });
    return window;
  }
};

}  // namespace

std::unique_ptr<backend::Mapper> make_mapper() { return std::make_unique<Mapper>(); }

}  // namespace symmem::host
