// Routes sends and receives, alone or in a batch, to their communicators.
#include <algorithm>
#include <functional>
#include <map>
#include <optional>
#include <utility>
#include <vector>

#include "c10d/backend.hpp"
#include "c10d/messages.hpp"
#include "c10d/registry.hpp"
#include "c10d/staging.hpp"
#include "errors.hpp"

namespace symmem::pytorch::distributed {

WorkHandle Backend::send(Tensors& tensors, int peer, int tag) {
  return post(Message::send, tensors, peer, tag);
}

WorkHandle Backend::recv(Tensors& tensors, int peer, int tag) {
  return post(Message::receive, tensors, peer, tag);
}

WorkHandle Backend::recvAnysource(Tensors& tensors, int tag) {
  translate_errors([&] {
    if (only(tensors).is_cuda()) {
      throw Error(ErrorCode::unsupported, "a receive into a CUDA tensor must name its source");
    }
    require(size_ > 1, "this group has no other rank to receive from");
  });
  return post(Message::receive, tensors, Message::kAnyPeer, tag);
}

WorkHandle Backend::post(Message::Direction direction, const Tensors& tensors, int peer, int tag) {
  fork_guard_.require_here();
  Message message{direction, translate_errors([&] { return only(tensors); }), peer, tag};
  if (Batch* batch = batches_.find()) {
    batch->messages.push_back(std::move(message));
    return batch->work;
  }
  return transfer({std::move(message)}).front();
}

void Backend::startCoalescing() {
  if (!fork_guard_.is_here()) return;  // In a forked child, the batch's calls throw instead.
  const std::optional<Batch> unended = batches_.close();
  TORCH_CHECK_WITH(DistBackendError, !unended || unended->messages.empty(),
                   "symmem: this thread's last batch never ended, so its ",
                   unended->messages.size(), " messages were not carried out");
  batches_.open(rank_);
}

WorkHandle Backend::endCoalescing() {
  if (!fork_guard_.is_here()) return nullptr;
  std::optional<Batch> batch = batches_.close();
  TORCH_CHECK_WITH(DistBackendError, batch, "symmem: this thread has no open batch to end");
  std::vector<WorkHandle> parts;
  if (!batch->messages.empty()) parts = transfer(std::move(batch->messages));
  for (const WorkHandle& collective : batch->last_collective) {
    if (collective) parts.push_back(collective);
  }
  batch->work->start(std::move(parts));
  return batch->work;
}

void Backend::drop_batch() {
  if (fork_guard_.is_here()) batches_.close();
}

// A bad message only throws, before any of its batch has started: no peer need be waiting for it.
std::vector<WorkHandle> Backend::transfer(Messages messages) {
  return translate_for_the_program([&]() -> std::vector<WorkHandle> {
    const c10::Device device = messages.front().tensor.device();
    for (const Message& message : messages) {
      const bool from_any = message.peer == Message::kAnyPeer &&
                            message.direction == Message::receive && device.is_cpu() && size_ > 1;
      require(from_any || (message.peer >= 0 && message.peer < size_), "peer ", message.peer,
              " is not a rank of this group of ", size_);
      require_dense_on(device, message.tensor);
    }
    const Label label = label_of(type_of(messages), ++transfers_);
    if (device.is_cuda()) return transfer_on_gpu(std::move(messages), label);
    const Shared host = find(kHost);
    host->check(messages.front().tensor);
    return {host->transfer(std::move(messages), patience(), label)};
  });
}

// As with NCCL, two ranks do not wait for the others to use their GPUs too: until the whole group
// has met there, they make a group of two, and keep to it. A message's route depends only on that
// history, which its ends share, and not on its batch. All ranks take their routes in one order,
// so neither their set-up nor their kernels wait for each other in a circle.
std::vector<WorkHandle> Backend::transfer_on_gpu(Messages messages, const Label& label) {
  const at::Tensor first = messages.front().tensor;
  const bool all_have_met = find(kGpu) != nullptr;
  const auto route_of = [&](const Message& message) {
    return all_have_met && !find(message.peer) ? kGpu : message.peer;
  };
  if (std::ranges::adjacent_find(messages, std::not_equal_to(), route_of) != messages.end()) {
    copy_overwritten_sends(messages);
  }
  std::map<int, Messages> routes;
  for (Message& message : messages) {
    const int key = route_of(message);
    if (key != kGpu) message.peer = key > rank_ ? 1 : 0;
    routes[key].push_back(std::move(message));
  }
  // Set-up may wait for this GPU, so it comes before any launch.
  for (const auto& [key, part] : routes) gpu_communicator(key, first.device())->check(first);

  std::vector<WorkHandle> works;
  works.reserve(routes.size());
  for (auto& [key, part] : routes) {
    works.push_back(find(key)->transfer(std::move(part), patience(), label));
  }
  return works;
}

}  // namespace symmem::pytorch::distributed
