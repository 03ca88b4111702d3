#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>

#include <cstdint>
#include <memory>
#include <string>

#include "arguments.hpp"
#include "dlpack.hpp"
#include "dlpack_vendor.hpp"
#include "interrupt.hpp"
#include "operands.hpp"
#include "stream.hpp"

namespace symmem::python {
namespace {

using Object = nb::handle;

/// A `symmem.Memory`: a view of all the bytes of an allocation or registration.
struct MemoryView : View {
  bool host_accessible;
};

template <class Make>
MemoryView make_memory(Place place, nb::object source, const Make& make) {
  struct Holder {
    nb::object source;  // A registered array outlives its registration.
    Owned<Memory> memory;
  };
  auto holder = std::make_unique<Holder>(Holder{std::move(source), Owned([&] {
                                                  const Unlocked unlocked;
                                                  return make();
                                                }())});
  const Memory& memory = holder->memory;
  const nb::capsule owner(holder.release(),
                          [](void* held) noexcept { delete static_cast<Holder*>(held); });
  return {{.data = static_cast<std::byte*>(memory.data()),
           .bytes = memory.size(),
           .place = place,
           .owner = owner},
          memory.host_accessible()};
}

MemoryView allocate(Device device, Object size, Object kind, Object stream, bool rdma) {
  const auto bytes = to_integer<std::size_t>(size, "size");
  const auto memory_kind = to_choice<MemoryKind>(kind, "kind",
                                                 {{"device", MemoryKind::device},
                                                  {"pinned_host", MemoryKind::pinned_host},
                                                  {"managed", MemoryKind::managed},
                                                  {"shareable", MemoryKind::shareable}});
  AllocateOptions options{.rdma = rdma};
  if (!stream.is_none()) options.stream = to_stream(stream);

  Place place = place_of(device);
  if (device.kind() == DeviceKind::cuda) {
    if (memory_kind == MemoryKind::pinned_host) place = {dlpack::kPinnedHost, 0};
    if (memory_kind == MemoryKind::managed) place.device_type = dlpack::kManaged;
  }
  // Stream-ordered memory is freed in its stream, so it keeps that too.
  return make_memory(place, nb::borrow(stream),
                     [&] { return device.allocate(bytes, memory_kind, options); });
}

MemoryView register_host(Device device, Object array) {
  const View view = import_array(array, "array", Device::cpu());
  view.require_writable("array");
  return make_memory(place_of(device), view.owner,
                     [&] { return device.register_host(view.data, view.bytes); });
}

int export_dma_buf(Device device, Object memory) {
  const View view = import_array(memory, "memory", device);
  return device.export_dma_buf(view.data, view.bytes);
}

/// One side of a copy: host memory, or what the device can address.
View import_for_copy(Device device, Object array, std::string_view name) {
  View view = import_array(array, name, device.kind());
  if (!can_address(Device::cpu(), view.place)) view.require_on(device, name);
  return view;
}

void copy(Device device, Object destination, Object source, Object stream) {
  const View to = import_for_copy(device, destination, "destination");
  const View from = import_for_copy(device, source, "source");
  Operands operands(device);
  operands.read(from, "source");
  operands.write(to, "destination");
  if (to.bytes != from.bytes) {
    reject("copy: destination has " + std::to_string(to.bytes) + " bytes, but source has " +
           std::to_string(from.bytes));
  }
  const StreamView order = operands.stream(stream);
  const Unlocked unlocked;
  device.copy(to.data, from.data, to.bytes, order);
}

template <class Word, auto Fill>
void fill(Device device, Object destination, Object value, Object stream) {
  const View to = import_array(destination, "destination", device);
  Operands operands(device);
  operands.write(to, "destination");
  if (to.bytes % sizeof(Word) != 0) reject("destination is not a whole number of 32-bit words");
  const auto word = to_integer<Word>(value, "value");
  const StreamView order = operands.stream(stream);
  const Unlocked unlocked;
  (device.*Fill)(to.data, word, to.bytes / sizeof(Word), order);
}

Support supports(Device device, Object feature) {
  return device.supports(
      to_choice<Feature>(feature, "feature",
                         {{"virtual_memory", Feature::virtual_memory},
                          {"descriptor_handles", Feature::descriptor_handles},
                          {"fabric_handles", Feature::fabric_handles},
                          {"legacy_ipc", Feature::legacy_ipc},
                          {"multicast", Feature::multicast},
                          {"rdma", Feature::rdma},
                          {"dma_buf", Feature::dma_buf},
                          {"managed_memory", Feature::managed_memory},
                          {"stream_ordered_memory", Feature::stream_ordered_memory},
                          {"host_registration", Feature::host_registration},
                          {"mps", Feature::mps}}));
}

int count(Object kind) {
  return Device::count(
      to_choice<DeviceKind>(kind, "kind", {{"cpu", DeviceKind::cpu}, {"cuda", DeviceKind::cuda}}));
}

DeviceStream create_stream(Device device) { return {{}, device, Owned(device.create_stream())}; }

DeviceStream borrow_stream(Device device, Object stream) {
  return {nb::borrow(stream), device, Owned(device.borrow_stream(Operands(device).stream(stream)))};
}

void bind_values(nb::module_& module) {
  nb::class_<MemoryView, View>(module, "Memory",
                               "A local allocation or host registration, as a view of its bytes.")
      .def_ro("host_accessible", &MemoryView::host_accessible);

  nb::class_<DeviceProperties>(module, "DeviceProperties")
      .def_ro("vendor", &DeviceProperties::vendor)
      .def_ro("name", &DeviceProperties::name)
      .def_ro("architecture", &DeviceProperties::architecture)
      .def_ro("uuid", &DeviceProperties::uuid)
      .def_ro("pci_address", &DeviceProperties::pci_address)
      .def_ro("memory_bytes", &DeviceProperties::memory_bytes)
      .def_ro("processors", &DeviceProperties::processors);

  nb::class_<Support>(module, "Support", "True if available; otherwise reason says why not.")
      .def_ro("reason", &Support::reason)
      .def("__bool__", [](const Support& support) { return support.available; })
      .def("__repr__", [](const Support& support) {
        return "<symmem.Support: " + (support ? "yes" : "no, " + support.reason) + ">";
      });
}

}  // namespace

void bind_device(nb::module_& module) {
  bind_values(module);
  const auto stream = "stream"_a = nb::none();
  nb::class_<Device>(module, "Device", "One GPU, or the host.")
      .def(
          "__init__", [](Device* self, Object name) { new (self) Device(to_device(name)); },
          "name"_a, "cpu, cuda:N, or cuda for the launcher's local rank modulo the GPU count.")
      .def_static("cpu", Device::cpu)
      .def_static("cuda", Device::cuda, "ordinal"_a)
      .def_static("from_pci_address", Device::from_pci_address, "address"_a)
      .def_static("count", count, "kind"_a, "0 where there is no driver.")
      .def_prop_ro("kind",
                   [](Device device) { return device.kind() == DeviceKind::cpu ? "cpu" : "cuda"; })
      .def_prop_ro("ordinal", &Device::ordinal)
      .def_prop_ro("properties", &Device::properties, nb::rv_policy::copy)
      .def("supports", supports, "feature"_a)
      .def(
          "can_access",
          [](Device device, Object peer) { return device.can_access(to_device(peer)); }, "peer"_a)
      .def("select", &Device::select, "Makes this the calling thread's current device.")
      .def("synchronize", [](Device device) { wait_abandonably([=] { device.synchronize(); }); })
      .def("allocate", allocate, "size"_a, "kind"_a = "device", nb::kw_only(), stream,
           "rdma"_a = false,
           "Local memory of size bytes. Group.rendezvous maps the shareable kind.")
      .def("register_host", register_host, "array"_a,
           "Page-locks an array until the result, which the device can address, is dropped.")
      .def("export_dma_buf", export_dma_buf, "memory"_a,
           "A dma-buf descriptor, which the caller closes.")
      .def("copy", copy, "destination"_a, "source"_a, nb::kw_only(), stream,
           "Copies bytes in stream order. Either side may be host or device memory.")
      .def("fill", fill<std::uint8_t, &Device::fill>, "destination"_a, "value"_a, nb::kw_only(),
           stream, "Sets every byte.")
      .def("fill32", fill<std::uint32_t, &Device::fill32>, "destination"_a, "value"_a,
           nb::kw_only(), stream, "Sets every 32-bit word.")
      .def("create_stream", create_stream, "A stream that does not wait for the default stream.")
      .def("borrow_stream", borrow_stream, "stream"_a.none(),
           "Another library's stream; for None, the current one.")
      .def(
          "create_event",
          [](Device device, bool timed) {
            return DeviceEvent{device, device.create_event({timed})};
          },
          nb::kw_only(), "timed"_a = false)
      .def(
          "__eq__", [](Device left, Device right) { return left == right; }, nb::is_operator())
      .def("__hash__", [](Device device) { return std::hash<std::string>{}(to_string(device)); })
      .def("__str__", [](Device device) { return to_string(device); })
      .def("__repr__", [](Device device) { return "symmem.Device('" + to_string(device) + "')"; });
}

}  // namespace symmem::python
