// Sends and receives. Even a neighbour's cross the network: one batch cannot wait on two engines.
//
// Each message travels as its label and then its data, of at least one byte so that both ends count
// the same messages. Labels and data share one batch of the network's. A round of labels alone
// could wait for a peer that needs this rank's data first.
#include <algorithm>
#include <cstdint>
#include <utility>
#include <vector>

#include "backend/incident.hpp"
#include "base/concat.hpp"
#include "collectives/send_recv/form.hpp"
#include "runtime/islands/engine.hpp"

namespace symmem::send_recv {
namespace {

using backend::Call;
using backend::Message;
using islands::Batch;
using islands::on_island;
using islands::Resources;
using Label = std::uint64_t;

bool is_overwritten(const Message& send, Messages receives) {
  const auto begin = reinterpret_cast<std::uintptr_t>(send.data);
  return std::ranges::any_of(receives, [&](const Message& receive) {
    const auto other = reinterpret_cast<std::uintptr_t>(receive.data);
    return larger(begin, other) < smaller(begin + send.bytes, other + receive.bytes);
  });
}

/// One call's messages. Its workspace has a slot for each that crosses the network, and then copies
/// of the sends that a receive overwrites.
class Transfer {
 public:
  Transfer(const Resources& resources, const Call& call, Messages sends, Messages receives)
      : resources_(resources), call_(call), all_receives_(receives) {
    const int rank = resources.map.rank();
    const int place = resources.map.place_of(rank);
    const auto sort = [&](Messages messages, std::vector<Message>& remote, auto& own) {
      for (const Message& message : messages) {
        const AnySpan data{message.data, message.bytes / size_of(message.type), message.type};
        message.peer == rank ? own.push_back({data, place, message.tag})
                             : remote.push_back(message);
      }
    };
    sort(sends, sends_, to_self_);
    sort(receives, receives_, from_self_);
  }

  [[nodiscard]] std::size_t workspace_bytes() const {
    std::size_t bytes = (sends_.size() + receives_.size()) * sizeof(Slot);
    for (const Message& send : sends_) {
      if (is_overwritten(send, all_receives_)) bytes += send.bytes;
    }
    return bytes;
  }

  void run(std::byte* workspace) {
    auto* outgoing = reinterpret_cast<Slot*>(workspace);
    Slot* incoming = outgoing + sends_.size();
    Batch batch = pack_sends(outgoing, reinterpret_cast<std::byte*>(incoming + receives_.size()));
    if (!to_self_.empty() || !from_self_.empty()) {
      resources_.island.send_recv(to_self_, from_self_, on_island<CallOptions>(call_));
    }

    // A lone receive holds nobody up, so the network need never see one of the wrong size.
    const bool label_first = sends_.empty() && receives_.size() == 1;
    for (Slot* slot = incoming; const Message& receive : receives_) {
      batch.receive(&slot->label, sizeof(Label), receive.peer);
      if (label_first) {
        resources_.link.exchange(call_, std::exchange(batch, {}));
        check_labels(incoming);
      }
      batch.receive(receive.bytes != 0 ? receive.data : &slot->filler, larger(receive.bytes, kOne),
                    receive.peer);
      ++slot;
    }
    resources_.link.exchange(call_, batch);
    if (!label_first) check_labels(incoming);
  }

 private:
  static constexpr std::size_t kOne = 1;

  struct Slot {
    Label label;
    std::byte filler;  // The data of an empty message.
  };

  Batch pack_sends(Slot* slots, std::byte* copies) const {
    std::vector<Slot> filled(sends_.size());
    std::ranges::transform(sends_, filled.begin(),
                           [](const Message& send) { return Slot{message_label(send), {}}; });
    resources_.link.copy_now(call_, slots, filled.data(), filled.size() * sizeof(Slot));

    Batch batch;
    for (Slot* slot = slots; const Message& send : sends_) {
      std::byte* data = send.bytes != 0 ? send.data : &slot->filler;
      if (is_overwritten(send, all_receives_)) {
        data = std::exchange(copies, copies + send.bytes);
        resources_.copy(call_, data, send.data, send.bytes);
      }
      batch.send(&slot->label, sizeof(Label), send.peer);
      batch.send(data, larger(send.bytes, kOne), send.peer);
      ++slot;
    }
    return batch;
  }

  void check_labels(const Slot* slots) const {
    std::vector<Slot> received(receives_.size());
    resources_.link.copy_now(call_, received.data(), slots, received.size() * sizeof(Slot));
    for (std::size_t index = 0; index < received.size(); ++index) {
      const Label expected = message_label(receives_[index]);
      if (received[index].label == expected) continue;
      const int peer = receives_[index].peer;
      throw Error(ErrorCode::mismatch,
                  concat("expected ", backend::describe_message(expected), ", but rank ", peer,
                         " sent ", backend::describe_message(received[index].label)),
                  peer);
    }
  }

  const Resources& resources_;
  const Call& call_;
  Messages all_receives_;
  std::vector<Message> sends_;
  std::vector<Message> receives_;
  std::vector<Send> to_self_;
  std::vector<Recv> from_self_;
};

class IslandsForm final : public Form {
 public:
  explicit IslandsForm(islands::Engine& engine) : engine_(engine) {}

  void run(const Call& call, Messages sends, Messages receives) override {
    const Resources& resources = engine_.resources();
    engine_.run_transfer(call, [&] {
      Transfer messages(resources, call, sends, receives);
      resources.link.with_workspace(call, messages.workspace_bytes(),
                                    [&](std::byte* workspace) { messages.run(workspace); });
    });
  }

 private:
  islands::Engine& engine_;
};

}  // namespace

const backend::Recipe<islands::Engine> kIslandsRecipe =
    backend::Recipe<islands::Engine>::of<IslandsForm>();

}  // namespace symmem::send_recv
