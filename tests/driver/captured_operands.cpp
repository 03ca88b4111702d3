// Ordinary operands of captured calls, as their kernels would find them.
#include "backend/captured_operands.hpp"

#include <algorithm>
#include <array>
#include <atomic>
#include <thread>

#include <symmem/device/detail/workspace.hpp>

#include "backend/gpu/driver/driver_resources.hpp"
#include "driver/cluster.hpp"
#include "driver/graph.hpp"

namespace symmem::test::captured {
namespace {

using substitute::calls;
using substitute::Graph;

constexpr std::size_t kChunk = substitute::Hardware().granularity;

class RecordedHealth final : public bootstrap::Health {
 public:
  RecordedHealth() : Health(kUnused) {}

  bool gone(int /*rank*/) noexcept override { return false; }
  Error fail(const bootstrap::Fault& fault) override {
    return error_.emplace(fault.code, fault.message);
  }
  [[nodiscard]] std::optional<Error> error() const override { return error_; }
  os::Doorbell& doorbell(int /*rank*/) noexcept override { return doorbell_; }
  os::Doorbell& common_doorbell() noexcept override { return doorbell_; }

 private:
  static inline const std::atomic<std::uint32_t> kUnused = 0;
  std::optional<Error> error_;
  os::Doorbell doorbell_;
};

/// One rank of a group.
class Recorder {
 public:
  explicit Recorder(Member& member) : member_(member), memory_(member.gpu) {
    workspace().state.ended_scope = 0;
  }

  std::byte* allocate(std::size_t bytes, MemoryKind kind = MemoryKind::device,
                      const AllocateOptions& options = {}) {
    const auto allocation = member_.gpu.allocate(bytes, kind, options);
    memory_.keep(allocation);
    return allocation->data;
  }

  /// `map_unpromised`, as a heap that every scope is told of.
  std::byte* map_chunks(std::size_t chunks, std::size_t room, bool fabric = false) {
    return heaps_.emplace_back(map_unpromised(chunks, room, fabric), room * kChunk).data();
  }

  /// `chunks` allocations side by side, at the start of a reservation for `room` of them.
  std::byte* map_unpromised(std::size_t chunks, std::size_t room, bool fabric = false) {
    const auto scope = member_.gpu.enter();
    const CUdeviceptr base = memory_.reserve(room * kChunk, kChunk);
    for (std::size_t chunk = 0; chunk < chunks; ++chunk) {
      memory_.map(base + chunk * kChunk, kChunk, memory_.create_memory(kChunk, fabric));
    }
    return gpu::byte_pointer(base);
  }

  void free_all() { memory_.release(); }

  Graph capture(const std::function<void()>& body) const {
    return substitute::capture(stream(), body);
  }

  /// The operand that a call's kernel gets.
  Operand call(std::byte* data, std::size_t bytes, std::uint32_t tag = 0) {
    Operand operand{data};
    operands().record({{.tag = tag}, stream(), {}}, {&operand, 1}, {&bytes, 1});
    EXPECT_EQ(operand.data, data);
    EXPECT_EQ(operand.offset, 0U);
    return operand;
  }

  CaptureReport share() {
    for (const auto heap : heaps_) operands().add_heap(heap.data(), heap.size());
    GroupHandle group{};
    group.internal.state = &workspace().state;
    return operands().share(member_.team, health, group);
  }

  void abandon() { operands().abandon(member_.team); }
  void leave() { mapper_.reset(); }

  /// The word in which kernels learn of a scope's end.
  [[nodiscard]] const std::uint32_t& ended_scope() const { return workspace().state.ended_scope; }

  /// Collective. Whether the kernels would use the operand in place. They must agree, and each must
  /// then see what the others store in theirs.
  [[nodiscard]] bool is_in_place(const Operand& operand, std::size_t bytes) const {
    const bool early = operand.buffer >> detail::kScopeShift > ended_scope();
    const auto numbers =
        member_.team.gather_values("header", [&] { return early ? 0 : operand.buffer; });
    backend::Window window;
    for (int peer = 0; peer < member_.size; ++peer) {
      const bool same = operand.buffer != 0 && numbers[peer] == operand.buffer;
      window.peers.push_back(same ? operand.copies[peer] : nullptr);
    }
    const bool mine = std::ranges::count(window.peers, nullptr) == 0;
    const auto verdicts = member_.team.gather_values("verdict", [&] { return mine ? 1 : 0; });
    EXPECT_EQ(std::ranges::min(verdicts), std::ranges::max(verdicts));
    if (std::ranges::min(verdicts) == 0) return false;
    EXPECT_EQ(window.peers[member_.rank], operand.data);
    member_.expect_shared(window, bytes);
    return true;
  }

  [[nodiscard]] StreamView stream() const { return stream_->view(); }

  RecordedHealth health;

 private:
  backend::CapturedOperands& operands() {
    return dynamic_cast<backend::GraphMapper&>(*mapper_).captured_operands();
  }

  [[nodiscard]] detail::Workspace& workspace() const {
    return *reinterpret_cast<detail::Workspace*>(workspace_->data);
  }

  Member& member_;
  std::shared_ptr<backend::Allocation> workspace_ =
      member_.gpu.allocate(offsetof(detail::Workspace, cursors), MemoryKind::managed, {});
  gpu::DriverResources memory_;
  std::vector<std::span<std::byte>> heaps_;
  std::unique_ptr<backend::Mapper> mapper_ = member_.make_mapper();
  std::shared_ptr<backend::Stream> stream_ = member_.gpu.create_stream();
};

bool mentions(const CaptureReport& report, std::string_view phrase) {
  return report.reason.find(phrase) != std::string::npos;
}

/// Collective. How many objects of a kind the driver has, once pending releases have run.
int count_of(const Member& member, const std::string& kind) {
  member.meet();
  member.flush();
  member.meet();
  const int count = substitute::count_objects()[kind];
  member.meet();
  return count;
}

TEST(CapturedOperands, AreStagedUntilTheScopeEndsAndThenInPlace) {
  for (const Topology& topology : {process_per_gpu(1), process_per_gpu(3), processes_on_one_gpu(2),
                                   threads_on_gpus({0, 1, 1})}) {
    Cluster(topology).run([](Member& member) {
      Recorder recorder(member);
      const std::size_t skew = 16 * static_cast<std::size_t>(member.rank + 1);
      std::byte* legacy = recorder.allocate(2 * kBytes) + skew;
      std::byte* heap = recorder.map_chunks(8, 64);
      const std::array places{legacy,
                              legacy + kBytes / 2,
                              heap + skew,
                              heap + kChunk + kChunk * member.rank + kChunk / 2,
                              heap + 8 * kChunk - kBytes,
                              recorder.allocate(kBytes, MemoryKind::shareable),
                              member.rank == 0 ? heap : legacy};
      std::vector<Operand> operands;
      const Graph graph = recorder.capture([&] {
        for (std::byte* place : places) operands.push_back(recorder.call(place, kBytes));
      });
      for (const Operand& operand : operands) EXPECT_FALSE(recorder.is_in_place(operand, kBytes));

      const CaptureReport report = recorder.share();
      EXPECT_EQ(report.shared, places.size()) << report.reason;
      EXPECT_EQ(report.staged, 0U);
      for (const Operand& operand : operands) EXPECT_TRUE(recorder.is_in_place(operand, kBytes));
    });
  }
}

TEST(CapturedOperands, CrossMachinesOnlyByFabricHandles) {
  SKIP_UNDER_HIP("AMD GPUs have no fabric");
  Cluster(isolated_gpus(2, /*machines=*/2), {.fabric_permitted = true}).run([](Member& member) {
    Recorder recorder(member);
    const std::array places{recorder.map_chunks(2, 4, /*fabric=*/true), recorder.map_chunks(2, 4),
                            recorder.allocate(kBytes)};
    std::vector<Operand> operands;
    const Graph graph = recorder.capture([&] {
      for (std::byte* place : places) operands.push_back(recorder.call(place, kBytes));
    });
    EXPECT_EQ(recorder.share().staged, 2U);
    for (const Operand& operand : operands) {
      EXPECT_EQ(recorder.is_in_place(operand, kBytes), operand.data == places[0]);
    }
  });
}

TEST(CapturedOperands, ThatOneRankCannotShareAreStagedOnAll) {
  Cluster(process_per_gpu(2)).run([](Member& member) {
    Recorder recorder(member);
    std::byte* good = recorder.allocate(kBytes);
    const std::array<std::pair<std::byte*, std::string_view>, 6> unshareable{{
        {recorder.allocate(kBytes, MemoryKind::pinned_host), "page-locked"},
        {recorder.allocate(kBytes, MemoryKind::device, {.stream = recorder.stream()}), "pool"},
        {recorder.allocate(kBytes, MemoryKind::managed), "managed"},
        {recorder.map_unpromised(1, 1), "sleep mode"},
        {recorder.map_unpromised(2, 4), "sleep mode"},
        {recorder.map_chunks(1, 4) + kChunk / 2, "not GPU memory"},  // It ends in a hole.
    }};
    for (const auto& [bad, reason] : unshareable) {
      if (substitute::kHip && reason == "pool") continue;  // HIP cannot tell it from other memory.
      std::array<Operand, 2> operands;
      const Graph graph = recorder.capture([&, place = member.rank == 1 ? bad : good] {
        operands = {recorder.call(place, kChunk), recorder.call(good, kChunk)};
      });
      const CaptureReport report = recorder.share();
      EXPECT_EQ(report.staged, 1U);
      EXPECT_TRUE(mentions(report, reason)) << report.reason;
      EXPECT_FALSE(recorder.is_in_place(operands[0], kChunk));
      EXPECT_TRUE(recorder.is_in_place(operands[1], kChunk));
    }
  });
}

TEST(CapturedOperands, OfRanksThatCapturedOtherCallsAreStaged) {
  Cluster(process_per_gpu(3)).run([](Member& member) {
    Recorder recorder(member);
    std::byte* data = recorder.allocate(kBytes);
    const bool odd_one = member.rank == 2;
    for (const int difference : {0, 1, 2}) {  // A tag, a further call, or nothing.
      Operand operand;
      const Graph graph = recorder.capture([&] {
        operand = recorder.call(data, kBytes, odd_one && difference == 0 ? 7 : 0);
        if (odd_one && difference == 1) recorder.call(data, kBytes);
      });
      const CaptureReport report = recorder.share();
      EXPECT_EQ(mentions(report, "captured other calls"), difference != 2);
      EXPECT_EQ(recorder.is_in_place(operand, kBytes), difference == 2);
    }
  });
}

TEST(CapturedOperands, AreStagedBesideAnotherGraphsOrAnEagerCalls) {
  Cluster(process_per_gpu(2)).run([](Member& member) {
    Recorder recorder(member);
    std::vector<Graph> graphs;
    std::vector<Operand> operands;
    for (const bool ends_scope : {false, true, true}) {
      std::byte* data = recorder.allocate(kBytes);
      graphs.push_back(recorder.capture([&] { operands.push_back(recorder.call(data, kBytes)); }));
      if (member.rank == 0) recorder.call(data, kBytes);  // An eager call is not counted.
      if (ends_scope) recorder.share();
    }
    operands.push_back(recorder.call(operands[0].data, kBytes));
    for (std::size_t first = 0; first < graphs.size(); ++first) {
      for (std::size_t second = 0; second < operands.size(); ++second) {
        EXPECT_EQ(recorder.is_in_place(operands[member.rank == 0 ? first : second], kBytes),
                  first == second);
      }
    }
  });
}

// A replay from another thread may start just before the rows are filled, and find them null.
TEST(CapturedOperands, ArePublishedOnlyOnceTheKernelsThatSawNoRowsHaveEnded) {
  Cluster(process_per_gpu(1)).run([](Member& member) {
    Recorder recorder(member);
    std::byte* data = recorder.allocate(kBytes);
    Operand operand;
    const Graph graph = recorder.capture([&] { operand = recorder.call(data, kBytes); });
    bool waited_between = false;
    substitute::sabotage([&](std::string_view call, int) {
      waited_between |=
          call == "cuCtxSynchronize" && operand.copies[0] != nullptr && recorder.ended_scope() == 0;
      return CUDA_SUCCESS;
    });
    recorder.share();
    substitute::sabotage({});
    EXPECT_TRUE(waited_between);
    EXPECT_TRUE(recorder.is_in_place(operand, kBytes));
  });
}

TEST(CapturedOperands, InTheirThousandsMapEachAllocationOnce) {
  constexpr std::size_t kGraphs = 70;
  constexpr std::size_t kCalls = 160;
  constexpr int kChunks = 6;
  Cluster(process_per_gpu(2)).run([](Member& member) {
    Recorder recorder(member);
    const std::array bases{recorder.allocate(kChunks * kChunk), recorder.map_chunks(kChunks, 64)};
    std::vector<Graph> graphs;
    std::vector<Operand> operands;
    while (graphs.size() < kGraphs) {
      graphs.push_back(recorder.capture([&] {
        for (std::size_t call = 0; call < kCalls; ++call) {
          const std::size_t offset = operands.size() * 4112 % ((kChunks - 1) * kChunk);
          operands.push_back(recorder.call(bases.at(call % 2) + offset, kChunk));
        }
      }));
    }
    EXPECT_EQ(recorder.share().shared, kGraphs * kCalls);
    EXPECT_EQ(calls("cuIpcOpenMemHandle"), 2);
    EXPECT_EQ(calls("cuMemImportFromShareableHandle"), 2 * kChunks);
    EXPECT_EQ(calls("cuUserObjectCreate"), 2 * kGraphs);
    for (std::size_t index = 0; index < operands.size(); index += 509) {
      EXPECT_TRUE(recorder.is_in_place(operands[index], kChunk));
    }
  });
}

TEST(CapturedOperands, LastUntilTheirLastGraphOrTheGroupGoes) {
  for (const bool group_first : {false, true}) {
    Cluster(process_per_gpu(2)).run([&](Member& member) {
      Recorder recorder(member);
      EXPECT_EQ(count_of(member, "device allocation"), 0) << "a group takes nothing beforehand";
      std::byte* legacy = recorder.allocate(kBytes);
      std::byte* heap = recorder.map_chunks(2, 4);
      Operand operand;
      Graph both = recorder.capture([&] {
        recorder.call(legacy, kBytes);
        recorder.call(heap, kBytes);
      });
      Graph one = recorder.capture([&] { operand = recorder.call(heap, kBytes); });
      recorder.share();
      EXPECT_EQ(count_of(member, "IPC mapping"), 2);
      EXPECT_EQ(count_of(member, "mapping"), 8);

      both.reset();
      EXPECT_EQ(count_of(member, "IPC mapping"), 0);
      EXPECT_TRUE(recorder.is_in_place(operand, kBytes));

      recorder.free_all();  // The owner goes first.
      EXPECT_EQ(count_of(member, "mapping"), 4);
      group_first ? recorder.leave() : one.reset();
      for (const char* kind : {"mapping", "handle", "reservation", "device allocation"}) {
        EXPECT_EQ(count_of(member, kind), 0) << kind;
      }
    });
  }
}

TEST(CapturedOperands, GoWithoutWaitingForTheGpu) {
  Cluster(process_per_gpu(2)).run([](Member& member) {
    Recorder recorder(member);
    std::byte* legacy = recorder.allocate(kBytes);
    Graph graph = recorder.capture([&] { recorder.call(legacy, kBytes); });
    recorder.share();
    {  // The substitute fails a call that would wait for this kernel.
      const auto replay = substitute::spin(recorder.stream().native());
      graph.reset();
      std::this_thread::sleep_for(std::chrono::milliseconds(50));
    }
    recorder.share();  // Even an empty scope closes what is left.
    member.meet();
    EXPECT_EQ(calls("cuIpcCloseMemHandle"), 2);
  });
}

TEST(CapturedOperands, WhoseGraphOrMemoryWentInTheScopeAreNotMapped) {
  Cluster(process_per_gpu(2)).run([](Member& member) {
    Recorder recorder(member);
    for (const bool graph_goes : {false, true}) {
      std::byte* data = recorder.allocate(kBytes);
      Graph graph = recorder.capture([&] { recorder.call(data, kBytes); });
      if (member.rank == 1) graph_goes ? graph.reset() : recorder.free_all();
      EXPECT_EQ(recorder.share().shared, 0U);
    }
    EXPECT_EQ(calls("cuIpcOpenMemHandle"), 0);
  });
}

TEST(CapturedOperands, OfAnAbandonedScopeStayStaged) {
  Cluster(process_per_gpu(2)).run([](Member& member) {
    Recorder recorder(member);
    std::byte* data = recorder.allocate(kBytes);
    Operand before;
    Operand after;
    const Graph first = recorder.capture([&] { before = recorder.call(data, kBytes); });
    if (member.rank == 0) {
      recorder.abandon();
    } else {
      EXPECT_TRUE(is_error(error_of([&] { return recorder.share(); }), ErrorCode::aborted,
                           {"without ending it"}));
    }
    const Graph second = recorder.capture([&] { after = recorder.call(data, kBytes); });
    recorder.share();
    EXPECT_FALSE(recorder.is_in_place(before, kBytes));
    EXPECT_TRUE(recorder.is_in_place(after, kBytes));
  });
}

// Only the victim's own thread has calls fail.
thread_local bool is_victim = false;

/// Returns whether rank 1 made that many calls.
bool fail_nth_call(int nth) {
  Cluster cluster(process_per_gpu(2));
  std::string failed;
  substitute::sabotage([&, seen = 0](std::string_view call, int) mutable {
    if (!is_victim || call == "cuMemRelease" || ++seen != nth) return CUDA_SUCCESS;
    failed = call;
    return CUDA_ERROR_UNKNOWN;
  });
  cluster.run([&](Member& member) {
    Recorder recorder(member);
    const std::array places{recorder.allocate(kBytes), recorder.map_chunks(2, 4)};
    std::array<Operand, 2> operands;
    const Graph graph = recorder.capture([&] {
      is_victim = member.rank == 1;
      for (std::size_t index = 0; index < places.size(); ++index) {
        error_of([&] { operands.at(index) = recorder.call(places.at(index), kBytes); });
      }
      is_victim = false;
    });
    is_victim = member.rank == 1;
    CaptureReport report;
    const auto error = error_of([&] { report = recorder.share(); });
    is_victim = false;

    SCOPED_TRACE(testing::Message() << "call " << nth);
    const auto faults =
        member.team.gather_values("health", [&] { return recorder.health.error() ? 1 : 0; });
    EXPECT_EQ(faults[0], faults[1]);
    if (faults[0] != 0) return;
    const auto in_place = std::ranges::count_if(
        operands, [&](const Operand& operand) { return recorder.is_in_place(operand, kBytes); });
    if (!error) {
      EXPECT_EQ(report.shared, in_place);
    }
  });
  return !failed.empty();
}

TEST(CapturedOperands, LeaveTheRanksAgreedWhicheverCallFails) {
  int nth = 1;
  while (fail_nth_call(nth) && !HasFailure()) ++nth;
  EXPECT_GT(nth, 50);
}

}  // namespace
}  // namespace symmem::test::captured
