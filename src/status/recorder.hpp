// Records one rank's calls and waits in its status page. `Group::statistics`, `symmem top` and the
// trace all read what it writes.
#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <mutex>
#include <span>

#include <symmem/statistics.hpp>

#include "plan/signature.hpp"
#include "status/layout.hpp"
#include "status/page.hpp"

namespace symmem::status {

/// What knows of calls and waits that the host does not make itself: a GPU's, or an island's.
class Source {
 public:
  /// Passes on its news. It is cheap, makes no driver call, and runs on one thread at a time.
  virtual void refresh() = 0;

  /// Adds the calls that it has counted to `rows`, and makes the times waited exact.
  virtual void collect(std::span<detail::Tally> /*rows*/) {}

 protected:
  ~Source() = default;
};

/// Every member may be called from any thread.
class Recorder {
 public:
  /// Attaches a source for as long as it lives. Make it the source's last member.
  class Attachment {
   public:
    Attachment(Recorder& recorder, Source& source) : recorder_(recorder) {
      recorder.attach(&source);
    }
    Attachment(const Attachment&) = delete;
    Attachment& operator=(const Attachment&) = delete;
    ~Attachment() { recorder_.attach(nullptr); }

   private:
    Recorder& recorder_;
  };

  /// The ring has room for `trace_events`. With none, there is no trace.
  Recorder(int rank, int size, std::size_t trace_events);

  [[nodiscard]] int rank() const noexcept { return rank_; }
  [[nodiscard]] int size() const noexcept { return static_cast<int>(layout_.peers.size()); }
  [[nodiscard]] bool traces() const noexcept { return !layout_.ring.empty(); }
  [[nodiscard]] Page& page() noexcept { return page_; }
  [[nodiscard]] Header& header() const noexcept { return layout_.header; }

  /// The row that counts such calls.
  [[nodiscard]] std::uint8_t row_of(const plan::Signature& signature) {
    // Pairs with the release in `add_row`.
    const unsigned entry = rows_[key_of(signature)].load(std::memory_order_acquire);
    return entry != 0 ? static_cast<std::uint8_t>(entry - 1) : add_row(signature);
  }

  /// A wait for `peer` has begun, or has ended.
  void show_wait(int peer, bool waiting) const noexcept {
    layout_.peers[peer].waiters.fetch_add(waiting ? 1 : -1, std::memory_order_relaxed);
  }

  // Time counts as waited for `peer` while any wait for it has begun and not ended, and only once.
  // `count_wait` and `end_wait` add what has passed up to `until`.
  void begin_wait(int peer, std::int64_t now) const noexcept;
  void count_wait(int peer, std::int64_t until) const noexcept;
  void end_wait(int peer, std::int64_t until) const noexcept;

  // For a source, whose waits are counted once already.
  void add_wait(int peer, std::int64_t length_ns) const noexcept {
    layout_.peers[peer].waited_ns.fetch_add(length_ns, std::memory_order_relaxed);
  }
  void raise_waited(int peer, std::int64_t total_ns) const noexcept;

  [[nodiscard]] const Peer& peer(int rank) const noexcept { return layout_.peers[rank]; }

  // These add to the ring, if there is one. Times are `now_ns`.
  void trace(const detail::Event& event) const noexcept;
  void trace_wait(const plan::Signature& call, std::uint64_t number, int peer, std::int64_t begin,
                  std::int64_t end);

  /// Brings the page up to date with the source. The ticker calls it on every tick.
  void refresh();

  /// The source must outlive the call.
  [[nodiscard]] Statistics statistics();

 private:
  static constexpr std::size_t kOperations = 32;
  static constexpr std::size_t kBuiltInKeys = kOperations * plan::kKernelNames.size();
  static_assert(static_cast<std::size_t>(plan::Operation::receive) < kOperations);

  static std::size_t key_of(const plan::Signature& signature) noexcept {
    if (signature.operation == plan::Operation::user_collective) {
      return kBuiltInKeys + plan::UserDetail::unpack(signature.detail).number;
    }
    return static_cast<std::size_t>(signature.kernel) * kOperations +
           static_cast<std::size_t>(signature.operation);
  }

  std::uint8_t add_row(const plan::Signature& signature);
  void attach(Source* source);

  int rank_;
  Page page_;
  Layout layout_;
  std::mutex rows_mutex_;
  int user_names_ = 0;
  // By key: one more than the row, or 0 before the first such call.
  std::array<std::atomic<std::uint8_t>, kBuiltInKeys + plan::kMaxUserNames + 1> rows_{};
  std::mutex source_mutex_;
  Source* source_ = nullptr;
};

/// An event of the call that has this signature.
detail::Event event_of(const plan::Signature& call, std::int64_t begin, std::int64_t end) noexcept;

}  // namespace symmem::status
