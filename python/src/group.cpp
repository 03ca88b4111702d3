// A group's set-up and faults.
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <memory>
#include <optional>
#include <vector>

#include "buffer.hpp"
#include "dlpack.hpp"
#include "invocation.hpp"
#include "network.hpp"

namespace symmem::python {
namespace {

using Object = nb::handle;

GroupOptions group_options(Object timeout, Object max_blocks, Object name, Object drain,
                           Object hold_timeout, Object calls, Object description,
                           Object global_ranks) {
  GroupOptions options{.timeout = to_timeout(timeout),
                       .max_blocks = to_optional_int(max_blocks, "max_blocks"),
                       .name = std::string(to_text(name, "name")),
                       .hold_timeout = to_timeout(hold_timeout, "hold_timeout"),
                       .calls = parse_calls(to_text(calls, "calls")),
                       .description = std::string(to_text(description, "description"))};
  if (!drain.is_none()) options.drain = parse_drain(to_text(drain, "drain"));
  if (!global_ranks.is_none()) {
    for (const Object rank : to_list(global_ranks, "global_ranks")) {
      options.global_ranks.push_back(to_integer<int>(rank, "a global rank"));
    }
  }
  return options;
}

BufferOptions buffer_options(Object signal_pad_bytes, Object multicast) {
  return {to_integer<std::size_t>(signal_pad_bytes, "signal_pad_bytes"),
          static_cast<bool>(nb::bool_(multicast))};
}

/// While a group forms there is nothing for Ctrl-C to abort. `form(cancelled)` is cancelled when
/// this call ends, so an attempt that Ctrl-C has abandoned gives up its place.
template <class Form>
Membership form_abandonably(Form form) {
  const auto waiting = std::make_shared<bool>();
  const auto cancelled = [caller = std::weak_ptr(waiting)] { return caller.expired(); };
  const auto formed = std::make_shared<std::optional<Group>>();
  wait_abandonably(
      [formed, cancelled, make = std::move(form)]() mutable { *formed = make(cancelled); });
  return Membership(std::move(*formed).value());
}

Membership from_environment(Object device, const GroupOptions& options) {
  return form_abandonably(std::bind_front(Group::from_environment, to_device(device), options));
}

Membership from_job(Object device, Object rank, Object size, Object job,
                    const GroupOptions& options) {
  return form_abandonably(
      std::bind_front(Group::from_job, to_device(device), to_integer<int>(rank, "rank"),
                      to_integer<int>(size, "size"), std::string(to_text(job, "job")), options));
}

/// The caller's network may be tied to this thread, as MPI's can be.
template <class Form, class... Arguments>
Membership form_on_this_thread(Form form, const Arguments&... arguments) {
  const auto form_unlocked = [&] {
    const Unlocked unlocked;
    return form(arguments...);
  };
  return raising_deferred([&] { return Membership(form_unlocked()); });
}

Membership from_all_gather(Object device, Object rank, Object size, Object all_gather,
                           const GroupOptions& options) {
  return form_on_this_thread(Group::from_all_gather, to_device(device),
                             to_integer<int>(rank, "rank"), to_integer<int>(size, "size"),
                             to_all_gather(all_gather), options);
}

Membership from_network(Object device, Object network, const GroupOptions& options) {
  return form_on_this_thread(Group::from_network, to_device(device), to_network(network), options);
}

nb::list for_threads(Object devices, const GroupOptions& options) {
  if (nb::isinstance<nb::str>(devices)) reject_value("devices", "one device a rank", devices);
  std::vector<Device> members;
  for (const Object device : to_list(devices, "devices")) members.push_back(to_device(device));

  std::vector<Group> groups;
  {
    const Unlocked unlocked;
    groups = Group::for_threads(members, options);
  }
  nb::list ranks;
  for (Group& group : groups) ranks.append(Membership(std::move(group)));
  return ranks;
}

Membership split(const Membership& group, Object color, Object key) {
  return Membership(Invocation::collective(group, "split", [&](Invocation& call) {
    return call.run(&Group::split, to_integer<int>(color, "color"), to_integer<int>(key, "key"));
  }));
}

Membership shrink(const Membership& group) {
  return form_abandonably([failed = Group(*group.share())](const auto& /*cancelled*/) mutable {
    return failed.shrink();
  });
}

SharedBuffer allocate_buffer(const Membership& group, Object size, Object signal_pad_bytes,
                             Object multicast) {
  return Invocation::collective(group, "allocate", [&](Invocation& call) {
    return SharedBuffer{{},
                        Owned(call.run(&Group::allocate, to_integer<std::size_t>(size, "size"),
                                       buffer_options(signal_pad_bytes, multicast)))};
  });
}

SharedBuffer rendezvous(const Membership& group, Object memory, Object signal_pad_bytes,
                        Object multicast) {
  return Invocation::collective(group, "rendezvous", [&](Invocation& call) {
    const View view = import_array(memory, "memory", call.group().device());
    view.require_writable("memory");
    return SharedBuffer{view, Owned(call.run(&Group::rendezvous, view.data, view.bytes,
                                             buffer_options(signal_pad_bytes, multicast)))};
  });
}

void suspend(const Membership& group) {
  Invocation::collective(group, "suspend", [](Invocation& call) { call.run(&Group::suspend); });
}

void resume(const Membership& group) {
  Invocation::collective(group, "resume", [](Invocation& call) { call.run(&Group::resume); });
}

void bind_memory_usage(nb::module_& module) {
  nb::class_<MemoryUsage>(module, "MemoryUsage", "The bytes that one rank holds for a group.")
      .def_ro("suspendable", &MemoryUsage::suspendable,
              "The group's own and its routers', which suspend gives back.")
      .def_ro("persistent", &MemoryUsage::persistent, "Theirs that it does not.")
      .def_ro("buffers", &MemoryUsage::buffers, "Allocated for the living buffers.")
      .def_ro("suspended", &MemoryUsage::suspended)
      .def_prop_ro("held", &MemoryUsage::held, "All that is held now.")
      .def("__repr__", [](const MemoryUsage& self) {
        return nb::str(
                   "<symmem.MemoryUsage: suspendable={}, persistent={}, buffers={}, suspended={}>")
            .format(self.suspendable, self.persistent, self.buffers, self.suspended);
      });
}

void synchronize(const Membership& group, Object stream) {
  Invocation::local(group, "synchronize",
                    [&](Invocation& call) { call.run(&Group::synchronize, call.stream(stream)); });
}

nb::object status(const Membership& group) {
  const std::optional<Error> error = group.share()->status();
  return error ? to_python(*error) : nb::none();
}

void abort_group(const Membership& membership, std::string_view reason) {
  const std::shared_ptr<Group> group = membership.share();
  const Unlocked unlocked;
  group->abort(reason);
}

template <auto Member>
auto property(const Membership& group) {
  return std::invoke(Member, *group.share());
}

nb::str represent_group(const Membership& membership) {
  if (membership.is_closed()) return nb::str("<symmem.Group: closed>");
  const std::shared_ptr<Group> group = membership.share();
  return nb::str("<symmem.Group {!r}: rank {} of {} on {}>")
      .format(group->name(), group->rank(), group->size(), group->device());
}

template <class>
using AsObject = Object;

/// Binds `Form(arguments..., options)`, with the options as keywords.
template <auto Form, class... Parameters>
void define_factory(nb::class_<Membership>& group, const char* name, const char* doc,
                    const Parameters&... parameters) {
  group.def_static(
      name,
      [](AsObject<Parameters>... arguments, Object timeout, Object max_blocks, Object label,
         Object drain, Object hold_timeout, Object calls, Object description, Object global_ranks) {
        return Form(arguments..., group_options(timeout, max_blocks, label, drain, hold_timeout,
                                                calls, description, global_ranks));
      },
      parameters..., nb::kw_only(), timeout_parameter(), "max_blocks"_a = nb::none(), "name"_a = "",
      "drain"_a = nb::none(), "hold_timeout"_a = nb::none(), "calls"_a = "all",
      "description"_a = "", "global_ranks"_a = nb::none(), doc);
}

}  // namespace

nb::class_<Membership> bind_group(nb::module_& module) {
  bind_memory_usage(module);
  nb::class_<Membership> group(module, "Group", "One rank's membership of a set of ranks.",
                               nb::type_slots(Membership::collector_slots()));
  define_factory<from_environment>(
      group, "from_environment",
      "The ranks that symmem run, torchrun, mpirun or srun started, or this process alone.",
      "device"_a);
  define_factory<from_job>(group, "from_job",
                           "The ranks on this machine that give the same text as job.", "device"_a,
                           "rank"_a, "size"_a, "job"_a);
  define_factory<from_all_gather>(
      group, "from_all_gather",
      "A group that forms through all_gather(mine: bytes), which returns every rank's bytes.",
      "device"_a, "rank"_a, "size"_a, "all_gather"_a);
  define_factory<from_network>(
      group, "from_network",
      "Ranks anywhere: islands of shared memory, which a symmem.Network joins.", "device"_a,
      "network"_a);
  define_factory<for_threads>(group, "for_threads",
                              "One rank for each device. Give each to a thread.", "devices"_a);

  const auto signal_pad_bytes = "signal_pad_bytes"_a.none() = BufferOptions{}.signal_pad_bytes;
  const auto multicast = "multicast"_a.none() = BufferOptions{}.multicast;
  return group.def_prop_ro("rank", property<&Group::rank>)
      .def_prop_ro("size", property<&Group::size>)
      .def_prop_ro("device", property<&Group::device>)
      .def_prop_ro("name", property<&Group::name>)
      .def_prop_ro("description", property<&Group::description>)
      .def_prop_ro("global_ranks", property<&Group::global_ranks>,
                   "Each rank's number in the whole job, by which reports name it.")
      .def_prop_ro("island", property<&Group::island>, "The ranks that share memory with this one.")
      .def("__repr__", represent_group)
      .def_prop_ro("closed", &Membership::is_closed)
      .def("close", &Membership::close,
           "Leaves the group once this rank's calls in it are done. It may be called again.")
      .def("__enter__", [](nb::pointer_and_handle<Membership> self) { return nb::borrow(self.h); })
      .def("__exit__", [](Membership& self, const nb::args& /*exception*/) { self.close(); })
      .def("split", split, "color"_a.none(), "key"_a.none() = 0,
           "The ranks that pass the same color, ordered by key and then by rank.")
      .def("allocate", allocate_buffer, "size"_a.none(), nb::kw_only(), signal_pad_bytes, multicast,
           "Zero-filled symmetric memory of size bytes a rank.")
      .def("rendezvous", rendezvous, "memory"_a.none(), nb::kw_only(), signal_pad_bytes, multicast,
           "Makes memory that each rank already has symmetric.")
      .def("suspend", suspend,
           "Gives back the memory of the group and its routers, and refuses calls until resume.")
      .def("resume", resume, "Takes that memory again, at the addresses that graphs have.")
      .def("memory_usage", property<&Group::memory_usage>, "What this rank holds for the group.")
      .def("synchronize", synchronize, stream_parameter(),
           "Waits for the stream, then raises if the group has failed.")
      .def("status", status, "The group's fault, or None. It never blocks.")
      .def(
          "has_left",
          [](const Membership& self, Object rank) {
            return self.share()->has_left(to_integer<int>(rank, "rank"));
          },
          "rank"_a.none(), "Whether a rank has died or left. It does not fail the group.")
      .def("abort", abort_group, "reason"_a = "", "Fails the group on every rank, from any thread.")
      .def("on_fault", &Membership::on_fault, "callback"_a,
           "Runs callback(error) once, on a thread of symmem's, when the group has failed.")
      .def("shrink", shrink, "After a fault: a new group of the ranks that call this too.");
}

}  // namespace symmem::python
