#include "c10d/connect.hpp"

#include <algorithm>
#include <memory>
#include <string>

#include "c10d/transport.hpp"
#include "convert.hpp"
#include "store.hpp"

namespace symmem::pytorch::distributed {
namespace {

/// With `Calls::messages`, the one group for messages stands in for the collectives' too.
std::shared_ptr<Communicator> connect_as(const std::string& name, const Membership& membership,
                                         c10::Device device, Timeout timeout, Calls calls) {
  const auto transport = std::make_shared<Transport>(membership, device);
  const AllGather all_gather =
      all_gather_over(membership.store, name, membership.rank, membership.size, timeout,
                      membership.has_left, membership.global_ranks);
  const auto form = [&](int lane, c10::Device where, Calls kind) {
    return Group::from_network(
        to_device(where),
        {.rank = membership.rank,
         .size = membership.size,
         .all_gather = all_gather,
         .exchange = [transport,
                      lane](const MessageBatch& batch) { transport->exchange(batch, lane); },
         .takes_gpu_memory = where.is_cuda() && transport->takes_gpu_memory()},
        {.timeout = timeout,
         .name = membership.name,
         .drain = membership.drain,
         .calls = kind,
         .description = membership.description,
         .global_ranks = membership.global_ranks});
  };

  const bool messages_only = calls == Calls::messages;
  const Group first = form(0, device, messages_only ? Calls::messages : Calls::collectives);
  if (!spans_machines(first)) {
    const Groups groups{first, messages_only ? first : form(1, device, Calls::messages),
                        membership.drain == Drain::on_abort};
    return device.is_cuda() ? make_cuda_communicator(groups, device)
                            : make_host_communicator(groups, device, nullptr);
  }

  // Between machines, messages go through host memory whatever the device.
  transport->open(all_gather, timeout);
  const Group messages = form(1, at::kCPU, Calls::messages);
  Groups groups{messages_only ? messages : first, messages};
  for (Group* group : {&groups.collectives, &groups.messages}) {
    group->on_fault([transport](const Error& fault) { transport->cut(fault); });
  }
  return make_host_communicator(groups, device, transport);
}

}  // namespace

std::shared_ptr<Communicator> connect(const Membership& membership, c10::Device device,
                                      Timeout timeout) {
  return connect_as(c10::str(device.type()), membership, device, timeout, Calls::all);
}

std::shared_ptr<Communicator> connect_pair(const Membership& membership, int peer,
                                           c10::Device device, Timeout timeout) {
  const auto [first, second] = std::minmax(membership.rank, peer);
  Membership pair = membership;
  pair.rank = membership.rank == first ? 0 : 1;
  pair.size = first == second ? 1 : 2;
  pair.global_ranks = {membership.global_ranks[first], membership.global_ranks[second]};
  pair.global_ranks.resize(pair.size);
  pair.has_left = among({first, second}, membership.has_left);
  pair.name = c10::str(membership.name, " (ranks ", first, " and ", second, ')');
  pair.nccl_between_islands = false;
  return connect_as(c10::str(device.type(), '/', first, '-', second), pair, device, timeout,
                    Calls::messages);
}

}  // namespace symmem::pytorch::distributed
