#include "stream.hpp"

#include <nanobind/stl/pair.h>

#include <cstdint>
#include <utility>

#include "arguments.hpp"
#include "callback.hpp"
#include "dlpack.hpp"
#include "interrupt.hpp"
#include "operands.hpp"

namespace symmem::python {
namespace {

using Object = nb::handle;

std::uintptr_t handle_of(const DeviceStream& self) {
  return reinterpret_cast<std::uintptr_t>(self.stream.native());
}

/// Calls `use(address, value)` at the width of `word`, which is one 32- or 64-bit integer.
template <class Use>
void with_word(const View& word, Object value, const Use& use) {
  const auto is = [&](DataType first, DataType second) {
    return (word.type == first || word.type == second) && word.bytes == size_of(first);
  };
  if (is(DataType::uint32, DataType::int32)) {
    use(reinterpret_cast<std::uint32_t*>(word.data), to_integer<std::uint32_t>(value, "value"));
  } else if (is(DataType::uint64, DataType::int64)) {
    use(reinterpret_cast<std::uint64_t*>(word.data), to_integer<std::uint64_t>(value, "value"));
  } else {
    reject("word must be exactly one 32- or 64-bit integer, such as view[3:4]");
  }
}

void write_value(DeviceStream& self, Object word, Object value) {
  const View view = import_array(word, "word", self.device);
  view.begin_write("word");
  with_word(view, value, [&](auto* address, auto number) {
    const Unlocked unlocked;
    self.stream.write_value(address, number);
  });
}

void wait_value(DeviceStream& self, Object word, Object value, Object comparison, Object timeout) {
  const View view = import_array(word, "word", self.device);
  const WaitValueOptions options{
      to_choice<Comparison>(comparison, "comparison",
                            {{"at_least", Comparison::at_least}, {"equal", Comparison::equal}}),
      to_timeout(timeout)};
  with_word(view, value, [&](const auto* address, auto number) {
    auto wait = [=, stream = static_cast<const Stream&>(self.stream),
                 owner = share(view.owner)]() mutable {
      stream.wait_value(address, number, options);
    };
    if (self.device.kind() == DeviceKind::cpu) return wait_abandonably(std::move(wait));
    const Unlocked unlocked;
    wait();
  });
}

void enqueue(DeviceStream& self, Object callback) {
  const auto shared = share_callable(callback, "callback");
  const Unlocked unlocked;
  self.stream.enqueue([shared] { notify(shared, [](Object callable) { callable(); }); });
}

void record(DeviceEvent& self, Object stream) {
  const StreamView view = Operands(self.device).stream(stream);
  const Unlocked unlocked;
  self.event.record(view);
}

void bind_event(nb::module_& module) {
  nb::class_<DeviceEvent>(module, "Event", "A point in a stream. Made by Device.create_event.")
      .def("record", record, "stream"_a = nb::none())
      .def(
          "query", [](const DeviceEvent& self) { return self.event.query(); },
          nb::call_guard<Unlocked>(), "Whether the work before the last record is done.")
      .def("synchronize",
           [](const DeviceEvent& self) { poll_interruptibly([&] { return self.event.query(); }); })
      .def(
          "elapsed_since",
          [](const DeviceEvent& self, const DeviceEvent& start) {
            return self.event.elapsed_since(start.event).count();
          },
          "start"_a, "Seconds between two timed events that are done.");
}

}  // namespace

void bind_streams(nb::module_& module) {
  bind_event(module);
  nb::class_<DeviceStream>(module, "Stream",
                           "A queue of device work. On the host it is always idle.")
      .def_prop_ro("cuda_stream", handle_of, "The cudaStream_t or hipStream_t; 0 on the host.")
      .def("__cuda_stream__",
           [](const DeviceStream& self) { return std::pair(0, handle_of(self)); })
      .def(
          "query", [](const DeviceStream& self) { return self.stream.query(); },
          nb::call_guard<Unlocked>(), "Whether all queued work is done.")
      .def(
          "synchronize",
          [](const DeviceStream& self) { poll_interruptibly([&] { return self.stream.query(); }); },
          "Waits for all queued work. Raises if a wait_value timed out.")
      .def(
          "wait",
          [](DeviceStream& self, const DeviceEvent& point) { self.stream.wait(point.event); },
          "event"_a, nb::call_guard<Unlocked>(),
          "Holds later work back until the event is reached.")
      .def("enqueue", enqueue, "callback"_a,
           "Runs callback() in stream order. It must not call the device.")
      .def("write_value", write_value, "word"_a, "value"_a,
           "Stores to one 32- or 64-bit integer, with release order.")
      .def("wait_value", wait_value, "word"_a, "value"_a, nb::kw_only(),
           "comparison"_a = "at_least", "timeout"_a = nb::none(),
           "Holds later work back until one 32- or 64-bit integer reaches value.");
}

}  // namespace symmem::python
