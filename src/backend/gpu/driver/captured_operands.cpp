// Makes the ordinary operands of captured calls symmetric after the fact.
//
// A graph freezes its kernels' parameters, so each such operand is captured as a buffer of its own,
// whose `copies` is a row of device memory. The row is null, which makes the kernel stage, until
// the scope ends:
//
//     compare  the ranks check that they captured the same calls
//     offer    each waits for its device, and lists the operands that it could share
//     map      each maps the operands that all have offered, and lists those that it could not
//     fill     each writes the rows of the rest
//     publish  each waits for the kernels that may have found them null, and tells later kernels
//
// Other threads may replay the graphs all the while: kernels ignore the rows until every rank's
// header says that it has published the scope (negotiation.cuh). A buffer's number names the scope,
// the call and the operand, and is never used again. So ranks that replay different graphs, or a
// graph beside an eager call, name different buffers, and stage.
#include "backend/gpu/driver/captured_operands.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <mutex>
#include <string>
#include <utility>
#include <vector>

#include <symmem/arithmetic.hpp>
#include <symmem/collective.hpp>
#include <symmem/device/detail/workspace.hpp>
#include "backend/gpu/driver/graph_keeper.hpp"
#include "backend/gpu/driver/shared_ranges.hpp"
#include "base/fail.hpp"
#include "bootstrap/gather_lists.hpp"

namespace symmem::gpu {
namespace {

using bootstrap::gather_lists;

constexpr std::string_view kEnd = "the end of a capture scope";

/// Rows are allocated a page at a time, as a scope needs them.
constexpr std::size_t kPageBytes = 16 * kKiB;

struct Page {
  std::shared_ptr<backend::Allocation> memory;
  std::vector<std::byte*> rows;  // Those that are taken, as they will be uploaded.
};

struct Captured {
  std::uint64_t buffer;
  std::byte* data;
  std::size_t bytes;
  std::size_t page;
  std::size_t row;  // Where it starts in the page's `rows`.
  std::weak_ptr<GraphKeeper::Resources> graph;
};

/// What the ranks' scopes must have in common.
struct Summary {
  std::uint64_t scope = 1;  // From 1, so that no number is also a `Buffer`'s.
  std::uint64_t calls = 0;
  std::uint64_t digest = 0;  // Of the calls' signatures.

  void add(const plan::Signature& signature) {
    constexpr std::uint64_t kOddMultiplier = 0x9E37'79B9'7F4A'7C15;
    ++calls;
    for (const std::uint64_t word : std::bit_cast<std::array<std::uint64_t, 2>>(signature)) {
      digest = std::rotl((digest ^ word) * kOddMultiplier, 32);
    }
  }

  /// For an operand of the latest call.
  [[nodiscard]] std::uint64_t buffer(std::size_t operand) const {
    return scope << detail::kScopeShift | (calls * kMaxSpans + operand);
  }

  friend bool operator==(const Summary&, const Summary&) = default;
};

/// What one scope has recorded.
struct Scope {
  Summary summary;
  std::vector<Page> pages = {};
  std::vector<Captured> operands = {};  // In the order of their numbers.
  std::vector<SharedRanges::Extent> heaps = {};
  CaptureReport report = {};

  void stage(std::string_view reason) {
    if (report.staged++ == 0) report.reason = reason;
  }
};

/// The steps from "offer" on. Each leaves in `operands_` only those that may still be shared.
class Sharing {
 public:
  Sharing(Gpu& gpu, const SharingMode& mode, bootstrap::Team& team, Scope& scope)
      : gpu_(gpu), team_(team), scope_(scope), ranges_(gpu, mode, scope.heaps) {}

  void offer() {
    team_.agree(kEnd, [&] { await_replays(); });
    std::vector<Offer> offers;
    for (const Captured& captured : scope_.operands) {
      const auto graph = captured.graph.lock();
      if (!graph) continue;
      try {
        operands_.push_back({&captured, graph, ranges_.cover(captured.data, captured.bytes)});
        offers.push_back({captured.buffer, device_pointer(captured.data)});
      } catch (const Error& error) {
        scope_.stage(error.what());
      }
    }
    offers_ = gather_lists<Offer>(team_, kEnd, offers);
    keep_if(scope_.report.reason, [&](const Candidate& operand) {
      return std::ranges::all_of(offers_, [&](const std::vector<Offer>& theirs) {
        return std::ranges::binary_search(theirs, operand.captured->buffer, {}, &Offer::buffer);
      });
    });
  }

  void map() {
    std::vector<SharedRanges::Extent> extents(operands_.size());
    std::ranges::transform(operands_, extents.begin(), &Candidate::extent);
    ranges_.exchange(team_, std::move(extents));

    std::string reason = ranges_.export_failure();
    std::vector<std::uint64_t> failed;
    for (Candidate& operand : operands_) {
      try {
        operand.copies = copies_of(*operand.captured);
      } catch (const Error& error) {
        failed.push_back(operand.captured->buffer);
        if (reason.empty()) reason = error.what();
      }
    }
    const auto failures = gather_lists<std::uint64_t>(team_, kEnd, failed);
    keep_if(reason, [&](const Candidate& operand) {
      return std::ranges::none_of(failures, [&](const std::vector<std::uint64_t>& theirs) {
        return std::ranges::binary_search(theirs, operand.captured->buffer);
      });
    });
  }

  void fill() {
    team_.agree(kEnd, [&] {
      for (const Candidate& operand : operands_) {
        std::byte** row = &scope_.pages[operand.captured->page].rows[operand.captured->row];
        for (const auto& [here, owner] : operand.copies) {
          *row++ = here;
          operand.graph->insert(owner);
        }
      }
      for (const auto& [memory, rows] : scope_.pages) {
        gpu_.upload(memory->data, static_cast<const void*>(rows.data()),
                    rows.size() * sizeof(std::byte*));
      }
    });
  }

  void publish(const GroupHandle& group) {
    team_.agree(kEnd, [&] {
      await_replays();
      const auto number = static_cast<std::uint32_t>(scope_.summary.scope);
      gpu_.upload(&group.internal.state->ended_scope, &number, sizeof(number));
    });
    scope_.report.shared = operands_.size();
  }

 private:
  struct Offer {
    std::uint64_t buffer;
    CUdeviceptr address;
  };

  struct Candidate {
    const Captured* captured;
    std::shared_ptr<GraphKeeper::Resources> graph;
    SharedRanges::Extent extent;
    std::vector<SharedRanges::Address> copies = {};
  };

  /// symmem cannot see a replay, or which stream it is on.
  void await_replays() {
    constexpr std::string_view kRule = "a capture scope must go around its graph captures";
    try {
      gpu_.require_no_capture(kEnd);
    } catch (const Error& error) {
      require(error.code() != ErrorCode::invalid_argument, kRule, ", but one is under way");
      throw;
    }
    try {
      gpu_.synchronize();
    } catch (const Error& error) {  // Only this finds a capture on a stream of the caller's.
      require(error.code() != ErrorCode::invalid_argument, kRule, ": ", error.what());
      throw;
    }
  }

  [[nodiscard]] std::vector<SharedRanges::Address> copies_of(const Captured& captured) const {
    std::vector<SharedRanges::Address> copies;
    for (int peer = 0; peer < team_.size(); ++peer) {
      const auto offer =
          std::ranges::lower_bound(offers_[peer], captured.buffer, {}, &Offer::buffer);
      copies.push_back(peer == team_.rank() ? SharedRanges::Address{captured.data, nullptr}
                                            : ranges_.translate(peer, offer->address));
    }
    return copies;
  }

  /// Collective. Stages the other operands, for the first reason that any rank has.
  template <class Predicate>
  void keep_if(std::string_view own_reason, const Predicate& is_kept) {
    const auto reasons = gather_lists<char>(team_, kEnd, own_reason);
    const auto first = std::ranges::find_if_not(reasons, &std::vector<char>::empty);
    const std::string reason = first == reasons.end()
                                   ? "not every rank has that operand in ordinary memory"
                                   : concat("rank ", first - reasons.begin(), ": ",
                                            std::string_view(first->data(), first->size()));
    const std::size_t dropped =
        std::erase_if(operands_, [&](const Candidate& operand) { return !is_kept(operand); });
    for (std::size_t count = 0; count < dropped; ++count) scope_.stage(reason);
  }

  Gpu& gpu_;
  bootstrap::Team& team_;
  Scope& scope_;
  SharedRanges ranges_;
  std::vector<Candidate> operands_;
  std::vector<std::vector<Offer>> offers_;  // By rank.
};

class CapturedOperands final : public backend::CapturedOperands {
 public:
  CapturedOperands(Gpu& gpu, const SharingMode& mode) : gpu_(gpu), mode_(mode), graphs_(gpu) {}

  void record(const backend::Call& call, std::span<Operand> operands,
              std::span<const std::size_t> offered) override {
    if (!gpu_.is_capturing(call.stream)) return;
    const std::scoped_lock lock(mutex_);
    scope_.summary.add(call.signature);
    for (std::size_t index = 0; index < operands.size(); ++index) {
      Operand& operand = operands[index];
      const std::size_t bytes = offered[index];
      if (operand.buffer != 0 || bytes == 0) continue;
      try {
        operand = take_row(scope_.summary.buffer(index), operand.data, bytes, call.stream);
      } catch (const Error& error) {
        scope_.stage(error.what());
      }
    }
  }

  void add_heap(const void* data, std::size_t bytes) override {
    const std::scoped_lock lock(mutex_);
    scope_.heaps.push_back({device_pointer(data), device_pointer(data) + bytes});
  }

  CaptureReport share(bootstrap::Team& team, bootstrap::Health& health,
                      const GroupHandle& group) override {
    Scope scope = end_scope();
    const std::vector<Summary> summaries = team.gather_values(kEnd, [&] { return scope.summary; });
    catch_up(std::ranges::max(summaries, {}, &Summary::scope).scope);

    const auto other = std::ranges::find_if(
        summaries, [&](const Summary& theirs) { return theirs != scope.summary; });
    if (other != summaries.end() || scope.summary.calls == 0) {
      gpu_.process().reaper().flush();  // Closes what earlier graphs had mapped by legacy IPC.
      if (scope.operands.empty()) return scope.report;
      return {.staged = scope.report.staged + scope.operands.size(),
              .reason = concat("rank ", other - summaries.begin(), " captured other calls")};
    }

    Sharing sharing(gpu_, mode_, team, scope);
    sharing.offer();
    sharing.map();
    try {
      sharing.fill();
    } catch (const Error& error) {
      throw health.fail({error.code(), concat(kEnd, ": ", error.what()), error.peer()});
    }
    sharing.publish(group);
    return scope.report;
  }

  void abandon(bootstrap::Team& team) override {
    end_scope();
    try {
      team.agree(kEnd, [] { fail(ErrorCode::aborted, "it left its scope without ending it"); });
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the error is for the peers.
    }
  }

 private:
  Operand take_row(std::uint64_t buffer, std::byte* data, std::size_t bytes, StreamView stream) {
    const auto graph = graphs_.resources_of(stream);
    const std::size_t ranks = mode_.locations.size();
    std::vector<Page>& pages = scope_.pages;
    if (pages.empty() || (pages.back().rows.size() + ranks) * sizeof(std::byte*) > kPageBytes) {
      auto memory = gpu_.allocate(kPageBytes, MemoryKind::device, {});
      gpu_.zero_now(memory->data, kPageBytes);
      pages.push_back({std::move(memory), {}});
    }
    Page& page = pages.back();
    const std::size_t row = page.rows.size();
    page.rows.resize(row + ranks);
    graph->insert(page.memory);
    scope_.operands.push_back({buffer, data, bytes, pages.size() - 1, row, graph});
    return {.data = data,
            .buffer = buffer,
            .copies = reinterpret_cast<std::byte* const*>(page.memory->data) + row};
  }

  Scope end_scope() {
    const std::scoped_lock lock(mutex_);
    graphs_.sweep();
    return std::exchange(scope_, {.summary = {.scope = scope_.summary.scope + 1}});
  }

  /// A rank that has ended a scope which its peers did not is ahead of them.
  void catch_up(std::uint64_t latest_scope) {
    const std::scoped_lock lock(mutex_);
    scope_.summary.scope = latest_scope + 1;
  }

  Gpu& gpu_;
  const SharingMode& mode_;
  std::mutex mutex_;  // Any thread may capture.
  GraphKeeper graphs_;
  Scope scope_;
};

}  // namespace

std::unique_ptr<backend::CapturedOperands> make_captured_operands(Gpu& gpu,
                                                                  const SharingMode& mode) {
  return std::make_unique<CapturedOperands>(gpu, mode);
}

}  // namespace symmem::gpu
