// The communication half of a back end: memory, signals and session state.
#pragma once

#include <array>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <memory>

#include <symmem/handle.hpp>
#include <symmem/stream.hpp>

#include "backend/call.hpp"
#include "backend/form.hpp"
#include "backend/hold.hpp"
#include "backend/user_kernel.hpp"
#include "plan/signature.hpp"
#include "plan/target.hpp"

namespace symmem::backend {

class Scratch;

/// One rank's protocol state, and the forms of the collectives that run on it. A host engine
/// blocks, and throws the group's fault; a GPU engine queues work, and reports through `poll`.
class Engine {
 public:
  explicit Engine(const plan::Target& target) : target_(target) {}
  Engine(const Engine&) = delete;
  Engine& operator=(const Engine&) = delete;
  virtual ~Engine() = default;

  [[nodiscard]] const plan::Target& target() const noexcept { return target_; }
  [[nodiscard]] virtual GroupHandle handle() const noexcept = 0;

  /// Null if the group's `calls` leave this collective out.
  template <class Interface>
  [[nodiscard]] Interface* form() const noexcept {
    return static_cast<Interface*>(
        std::get<static_cast<std::size_t>(Interface::kKey)>(forms_).get());
  }

  virtual void channel_barrier(const Call& call, int channel) = 0;
  virtual void put_signal(const Call& call, int peer, int channel) = 0;
  virtual void wait_signal(const Call& call, int peer, int channel) = 0;

  /// Follows a wait for the stream, and blocks until `poll` knows of every rank that has given up.
  /// Such a rank may have reused memory that the stream's work read.
  virtual void catch_up(const Call& call) = 0;

  /// Follows a copy from a peer's memory on the stream. It fails if a rank has given up, since that
  /// one may have reused the memory. A host engine's copy is over by now, so `Health` tells.
  virtual void confirm_read(const Call& /*call*/) {}

  /// `handle` is a `CUkernel`. Null unless this is a GPU's engine, which must outlive the result.
  virtual std::unique_ptr<UserKernel> load_user_kernel(void* /*handle*/, bool /*dependent*/) {
    return nullptr;
  }

  /// Carries news both ways between the device and the group's `Health`. It is cheap, makes no
  /// driver call, and may run on any thread. The ticker calls it on every tick, for one group after
  /// another, so it must not block or call `exit`.
  virtual void poll() = 0;

  /// False if the engine knows that none of its calls has been captured in a graph. Then every
  /// collective that runs was a call on the host. It is as cheap as `poll`.
  [[nodiscard]] virtual bool may_replay() const noexcept { return true; }

  /// What keeps the work behind a failed call from running. A host engine queues nothing.
  [[nodiscard]] virtual const std::shared_ptr<Hold>& hold() const noexcept { return hold_; }

  /// The memory of its state and its forms. Null if it has none of its own.
  [[nodiscard]] virtual std::shared_ptr<Scratch> workspace() const { return nullptr; }

  /// Waits until nothing on this rank uses the group's scratch: no queued call, graph replay or
  /// kernel of the user's. A host engine queues nothing.
  virtual void quiesce(std::chrono::nanoseconds /*timeout*/) {}

  /// Comes just before the workspace is released, and just after it has been restored.
  virtual void set_suspended(bool /*suspended*/) noexcept {}

  /// For tests of the counters: as if `steps` more of every operation had run, with no data. All
  /// ranks call it while the group is idle, and none goes on until it is done on all.
  virtual void fast_forward(std::uint64_t steps, StreamView stream) = 0;

 protected:
  /// The last step of a constructor. `memory_at(offset)` points into every rank's memory.
  template <class Self, class MemoryAt>
  void make_forms(Self& self, const FormLayout<Self>& layout, const MemoryAt& memory_at) {
    for (const auto& [recipe, offset] : layout.entries) {
      forms_.at(static_cast<std::size_t>(recipe->key)) = recipe->make(self, memory_at(offset));
    }
  }

  void fast_forward_forms(std::uint64_t steps, StreamView stream) {
    for (const auto& form : forms_) {
      if (form) form->fast_forward(steps, stream);
    }
  }

 private:
  static constexpr std::size_t kMaxOperations = 32;

  plan::Target target_;
  std::array<std::unique_ptr<Form>, kMaxOperations> forms_;
  std::shared_ptr<Hold> hold_ = std::make_shared<Hold>();
};

}  // namespace symmem::backend
