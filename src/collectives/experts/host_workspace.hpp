#pragma once

#include <cstddef>
#include <memory>
#include <type_traits>
#include <vector>

#include "os/exit.hpp"
#include "runtime/islands/resources.hpp"

namespace symmem::experts {

/// The host memory of one call that crosses the network, whatever the group's device.
class HostWorkspace {
 public:
  HostWorkspace(const islands::Resources& resources, const backend::Call& call)
      : link_(resources.link), call_(call), on_host_(resources.device.kind() == DeviceKind::cpu) {}

  /// Not cleared. It lasts as long as the workspace.
  template <class T = std::byte>
  T* take(std::size_t count) {
    blocks_->push_back(std::make_unique_for_overwrite<std::byte[]>(
        count * sizeof(T)));  // NOLINT(*-avoid-c-arrays)
    return reinterpret_cast<T*>(blocks_->back().get());
  }

  /// Stands in for device memory, or on the host is that memory.
  template <class T>
  T* mirror(T* data, std::size_t count) {
    return on_host_ || data == nullptr ? data : take<std::remove_const_t<T>>(count);
  }

  void copy(const void* to, const void* from, std::size_t bytes) const {
    if (to != from) link_.copy_now(call_, const_cast<void*>(to), from, bytes);
  }

  template <class T>
  const T* input(const T* data, std::size_t count) {
    const T* copied = mirror(data, count);
    copy(copied, data, count * sizeof(T));
    return copied;
  }

  /// `finish` copies it to the device.
  template <class T>
  T* output(T* data, std::size_t count) {
    T* written = mirror(data, count);
    outputs_.push_back({data, written, count * sizeof(T)});
    return written;
  }

  void finish() const {
    for (const auto& [to, from, bytes] : outputs_) copy(to, from, bytes);
  }

  /// The messages must lie in this workspace, which is never released if the network may use it.
  void exchange(const islands::Batch& batch) const {
    try {
      if (batch.sends.empty() && batch.receives.empty()) return;
      link_.exchange_on_host(islands::Tag::collective, call_.timeout, batch);
    } catch (...) {
      os::abandon(blocks_);
      throw;
    }
  }

 private:
  using Blocks = std::vector<std::unique_ptr<std::byte[]>>;  // NOLINT(*-avoid-c-arrays)

  struct Output {
    void* to;
    const void* from;
    std::size_t bytes;
  };

  islands::Link& link_;
  const backend::Call& call_;
  bool on_host_;
  std::shared_ptr<Blocks> blocks_ = std::make_shared<Blocks>();
  std::vector<Output> outputs_;
};

}  // namespace symmem::experts
