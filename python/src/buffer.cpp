#include "buffer.hpp"

#include <nanobind/stl/optional.h>

#include <cstdint>
#include <optional>

#include "arguments.hpp"
#include "view.hpp"

namespace symmem::python {
namespace {

View view_of(const SharedBuffer& self, Span<std::byte> bytes, DataType type) {
  return View{.data = bytes.data(),
              .bytes = bytes.size(),
              .place = place_of(self.buffer.device()),
              .owner = nb::find(self)}
      .as(type);
}

View local(const SharedBuffer& self, nb::handle dtype) {
  View view = view_of(self, self.buffer.local(), to_data_type(dtype));
  view.array = self.source.array;
  view.library = self.source.library;
  return view;
}

View peer(const SharedBuffer& self, nb::handle rank, nb::handle dtype) {
  return view_of(self, self.buffer.peer(to_integer<int>(rank, "rank")), to_data_type(dtype));
}

View signal_pad(const SharedBuffer& self, nb::handle rank, nb::handle dtype) {
  return view_of(self, self.buffer.signal_pad<std::byte>(to_integer<int>(rank, "rank")),
                 to_data_type(dtype));
}

template <PeerPointer<std::byte> BufferHandle::* Region>
View pointer_table(const SharedBuffer& self) {
  const BufferHandle& handle = self.buffer.handle();
  auto* table = reinterpret_cast<std::byte*>(const_cast<std::byte**>((handle.*Region).table));
  const std::size_t bytes = static_cast<std::size_t>(handle.group.size) * sizeof(void*);
  return view_of(self, {table, bytes, false}, DataType::uint64);
}

View data_table(const SharedBuffer& self) {
  self.buffer.require_views();
  return pointer_table<&BufferHandle::data>(self);
}

std::optional<std::uintptr_t> address_or_none(const std::byte* pointer) {
  if (pointer == nullptr) return std::nullopt;
  return reinterpret_cast<std::uintptr_t>(pointer);
}

std::optional<std::size_t> stride(const SharedBuffer& self) {
  const std::size_t bytes = self.buffer.handle().data.stride;
  return bytes != 0 ? std::optional(bytes) : std::nullopt;
}

}  // namespace

void bind_buffer(nb::module_& module) {
  nb::class_<SharedBuffer>(
      module, "Buffer", "Symmetric memory: one region on every rank of a group, all mapped here.")
      .def_prop_ro(
          "size", [](const SharedBuffer& self) { return self.buffer.size(); },
          "Bytes on each rank.")
      .def_prop_ro("device", [](const SharedBuffer& self) { return self.buffer.device(); })
      .def("local", local, "dtype"_a = "uint8", "This rank's copy.")
      .def("peer", peer, "rank"_a, "dtype"_a = "uint8", "Any rank's copy.")
      .def("signal_pad", signal_pad, "rank"_a, "dtype"_a = "uint32",
           "A rank's signal pad. It starts zeroed and symmem never touches it again.")
      .def_prop_ro("pointer_table", data_table,
                   "The address of every rank's copy, in the device's memory.")
      .def_prop_ro("signal_pad_table", pointer_table<&BufferHandle::signal_pad>,
                   "The address of every rank's signal pad, in the device's memory.")
      .def_prop_ro("stride", stride, "Bytes from one rank's copy to the next; None unless flat.")
      .def_prop_ro(
          "multicast_address",
          [](const SharedBuffer& self) { return address_or_none(self.buffer.handle().multicast); },
          "None unless the buffer has a multicast mapping.")
      .def_prop_ro(
          "handle",
          [](const SharedBuffer& self) {
            return nb::bytes(&self.buffer.handle(), sizeof(BufferHandle));
          },
          "The symmem::BufferHandle that a C++ kernel takes by value.")
      .def("__repr__", [](const SharedBuffer& self) {
        return nb::str("<symmem.Buffer of {} bytes on {}>")
            .format(self.buffer.size(), self.buffer.device());
      });
}

}  // namespace symmem::python
