// Sends and receives. Even a neighbour's cross the network: one batch cannot wait on two engines.
//
// Each message travels as its label and then its data, of at least one byte so that both ends count
// the same messages. Labels and data share one batch of the network's. A round of labels alone
// could wait for a peer that needs this rank's data first.
#include <algorithm>
#include <cstdint>
#include <iterator>
#include <utility>
#include <vector>

#include "backend/incident.hpp"
#include "collectives/send_recv/form.hpp"
#include "collectives/send_recv/loopback.hpp"
#include "runtime/islands/engine.hpp"

namespace symmem::send_recv {
namespace {

using backend::Call;
using backend::Message;
using islands::Batch;
using islands::Resources;
using Label = std::uint64_t;

/// The messages of one call that cross the network. Its workspace has a slot for each.
class Transfer {
 public:
  Transfer(const Resources& resources, const Call& call, Messages sends, Messages receives)
      : resources_(resources), call_(call), sends_(sends), receives_(receives) {}

  [[nodiscard]] std::size_t workspace_bytes() const {
    return (sends_.size() + receives_.size()) * sizeof(Slot);
  }

  void run(std::byte* workspace) {
    auto* outgoing = reinterpret_cast<Slot*>(workspace);
    Slot* incoming = outgoing + sends_.size();
    Batch batch = pack_sends(outgoing);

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

  Batch pack_sends(Slot* slots) const {
    std::vector<Slot> filled(sends_.size());
    std::ranges::transform(sends_, filled.begin(),
                           [](const Message& send) { return Slot{message_label(send), {}}; });
    resources_.link.copy_now(call_, slots, filled.data(), filled.size() * sizeof(Slot));

    Batch batch;
    for (Slot* slot = slots; const Message& send : sends_) {
      batch.send(&slot->label, sizeof(Label), send.peer);
      batch.send(send.bytes != 0 ? send.data : &slot->filler, larger(send.bytes, kOne), send.peer);
      ++slot;
    }
    return batch;
  }

  void check_labels(const Slot* slots) const {
    std::vector<Slot> received(receives_.size());
    resources_.link.copy_now(call_, received.data(), slots, received.size() * sizeof(Slot));
    for (std::size_t index = 0; index < received.size(); ++index) {
      check_label(receives_[index], received[index].label, resources_.link.names());
    }
  }

  const Resources& resources_;
  const Call& call_;
  Messages sends_;
  Messages receives_;
};

/// Messages by their peer, each list in the call's order.
struct ByPeer {
  ByPeer(Messages messages, int rank) {
    std::ranges::partition_copy(messages, std::back_inserter(own), std::back_inserter(remote),
                                [&](const Message& message) { return message.peer == rank; });
  }

  std::vector<Message> own;
  std::vector<Message> remote;
};

class IslandsForm final : public Form {
 public:
  explicit IslandsForm(islands::Engine& engine) : engine_(engine) {}

  void run(const Call& call, Messages sends, Messages receives) override {
    const Resources& resources = engine_.resources();
    engine_.run_transfer(call, [&] {
      const ByPeer outgoing(sends, resources.map.rank());
      const ByPeer incoming(receives, resources.map.rank());
      Transfer transfer(resources, call, outgoing.remote, incoming.remote);
      resources.link.with_workspace(call, transfer.workspace_bytes(), [&](std::byte* workspace) {
        loopback_.run(call, outgoing.own, incoming.own);
        transfer.run(workspace);
      });
    });
  }

  void abandon(const std::shared_ptr<backend::Allocation>& memory) override {
    engine_.resources().link.abandon_if_exposed(memory);
  }

 private:
  islands::Engine& engine_;
  Loopback loopback_{engine_.resources()};
};

}  // namespace

const backend::Recipe<islands::Engine> kIslandsRecipe =
    backend::Recipe<islands::Engine>::of<IslandsForm>();

}  // namespace symmem::send_recv
