#include "timeline.hpp"

#include <algorithm>

#include "result.hpp"

namespace symmem::nccl {

Timeline::Timeline(Device device, bool orders_graphs)
    : device_(device),
      orders_graphs_(orders_graphs),
      end_(platform::make_marker(device)),
      junction_(platform::make_marker(device)) {}

void Timeline::append(const Group& group, std::span<const cudaStream_t> streams,
                      const std::function<void(StreamView)>& work) {
  cudaStream_t stream = streams.front();
  const std::uint64_t capture = platform::capture_of(device_, stream);
  for (cudaStream_t other : streams.subspan(1)) {
    if (platform::capture_of(device_, other) != capture) {
      fail(ncclInvalidUsage, "the streams of a group's calls are not all in the same capture");
    }
    junction_->place(other);
    junction_->hold_back(stream);
  }

  const Chain* chain = follow(stream, capture);
  platform::Marker& end = chain != nullptr ? *chain->end : *end_;
  const auto mark_end = [&] {
    end.place(stream);
    if (chain != nullptr && chain->splice) chain->splice->extend(stream);
  };
  try {
    platform::queue(group, stream, work);
  } catch (...) {
    mark_end();  // Part of the work may have been queued.
    throw;
  }
  mark_end();
  for (cudaStream_t other : streams.subspan(1)) end.hold_back(other);
}

Timeline::Chain* Timeline::follow(cudaStream_t stream, std::uint64_t capture) {
  if (capture == 0) {
    // Even if the last call had this handle: handles are reused, and `cudaStreamPerThread` names a
    // different stream in each thread.
    end_->hold_back(stream);
    return nullptr;
  }
  const auto chain = std::ranges::find(chains_, capture, &Chain::capture);
  if (chain == chains_.end()) return &open_chain(stream, capture);
  if (stream != chain->last_stream) chain->end->hold_back(stream);
  chain->last_stream = stream;
  return &*chain;
}

Timeline::Chain& Timeline::open_chain(cudaStream_t stream, std::uint64_t capture) {
  auto chain = std::ranges::find_if(chains_, [](const Chain& old) { return old.graph.expired(); });
  if (chain == chains_.end()) chain = chains_.insert(chain, {platform::make_marker(device_)});

  const auto share = std::make_shared<std::shared_ptr<void>>(graphs_);
  platform::give_to_graph(device_, stream, share);
  chain->splice = orders_graphs_ ? end_->splice(stream) : nullptr;
  chain->capture = capture;
  chain->last_stream = stream;
  chain->graph = share;
  return *chain;
}

}  // namespace symmem::nccl
