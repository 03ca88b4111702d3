// The ways to make a buffer.
#include <algorithm>
#include <string>
#include <utility>

#include "backend/scratch.hpp"
#include "base/fail.hpp"
#include "base/log.hpp"
#include "runtime/group.hpp"
#include "runtime/scratch_set.hpp"

namespace symmem {
namespace runtime {

std::string describe(std::string_view call, std::size_t bytes, const BufferOptions& options) {
  return concat(call, "(", bytes, " bytes, signal pad of ", options.signal_pad_bytes,
                options.multicast ? ")" : ", no multicast)");
}

std::shared_ptr<Buffer> Group::allocate(std::size_t bytes, const BufferOptions& options) {
  const SetUpCall set_up(*this);
  const std::string call = describe("allocate", bytes, options);
  team().agree(call, [&] {
    device().require_no_capture("allocate");
    (void)MetadataLayout(bytes, options.signal_pad_bytes, size());
  });

  const MetadataLayout metadata(bytes, options.signal_pad_bytes, size());
  const backend::Window window = mapper().allocate(team(), metadata.end, options.multicast);
  return adopt(call, {buffers_made_ + 1, bytes, window, window, metadata});
}

std::shared_ptr<Buffer> Group::allocate_scratch(std::size_t bytes, Range transient,
                                                bool suspendable) {
  const SetUpCall set_up(*this);
  const MetadataLayout metadata(bytes, 0, size());
  const backend::ScratchRequest request{metadata.end, transient};
  const backend::Window window =
      suspendable ? mapper().allocate_scratch(team(), request)
                  : as_scratch(mapper().allocate(team(), request.bytes, request.multicast),
                               std::make_shared<backend::Scratch>(request));
  auto buffer = adopt(concat("allocate(", bytes, " bytes of scratch)"),
                      {buffers_made_ + 1, bytes, window, window, metadata});
  scratch_->add(window.scratch.lock());
  return buffer;
}

std::shared_ptr<Buffer> Group::rendezvous(void* data, std::size_t bytes,
                                          const BufferOptions& options) {
  const SetUpCall set_up(*this);
  const std::string call = describe("rendezvous", bytes, options);
  Origin origin{{}, data, bytes, options.signal_pad_bytes, options.multicast};
  std::shared_ptr<Buffer> earlier;
  const std::vector<std::uint64_t> held = team().gather_values(call, [&] {
    device().require_no_capture("rendezvous");
    require(data != nullptr, "rendezvous: the pointer is null");
    require(bytes > 0, "rendezvous: the range is empty");
    (void)MetadataLayout(bytes, options.signal_pad_bytes, size());
    origin.allocation = mapper().identify(data, bytes);
    earlier = buffers_->find(origin);
    return earlier ? earlier->id() : 0;
  });
  if (earlier && std::ranges::count(held, earlier->id()) == size()) return earlier;

  const MetadataLayout metadata(0, options.signal_pad_bytes, size());
  backend::Window window = mapper().map(team(), data, bytes, options.multicast);
  backend::Window metadata_window = mapper().allocate(team(), metadata.end, /*multicast=*/false);
  return adopt(call, {buffers_made_ + 1, bytes, std::move(window), std::move(metadata_window),
                      metadata, origin});
}

std::shared_ptr<Buffer> Group::adopt(std::string_view call, Buffer::Parts parts) {
  std::shared_ptr<Buffer> buffer;
  team().agree(call, [&] {
    buffer = std::make_shared<Buffer>(device(), engine().handle(), buffers_, std::move(parts));
    buffers_->insert(buffer);
  });
  ++buffers_made_;
  const BufferHandle& handle = buffer->handle();
  log(settings(), LogLevel::setup, member(), ": ", call, ": buffer ", buffer->id(),
      handle.data.stride != 0 ? ", flat" : ", by pointer table",
      handle.multicast != nullptr ? ", with multicast" : "");
  return buffer;
}

}  // namespace runtime

Buffer Group::allocate(std::size_t bytes, const BufferOptions& options) {
  return Buffer(group_->perform([&] { return group_->allocate(bytes, options); }));
}

Buffer Group::rendezvous(void* data, std::size_t bytes, const BufferOptions& options) {
  return Buffer(group_->perform([&] { return group_->rendezvous(data, bytes, options); }));
}

}  // namespace symmem
