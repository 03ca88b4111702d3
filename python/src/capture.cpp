// `with group.capture():`, around CUDA graph captures.
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <utility>

#include "invocation.hpp"

namespace symmem::python {
namespace {

/// A `symmem.CaptureScope`.
class Scope {
 public:
  explicit Scope(nb::handle group) : group_(nb::borrow(group)) {}

  void enter() {
    if (open_) reject("this capture scope is open already");
    open_ = std::make_unique<Owned<CaptureScope>>(CaptureScope(*membership().share()));
    report_ = {};
  }

  void exit(nb::handle exception_type, const nb::args& /*exception*/) {
    const auto open = std::exchange(open_, nullptr);
    if (!open || !exception_type.is_none()) return;
    report_ = Invocation::collective(membership(), "capture", [&](Invocation& call) {
      return call.run([&](Group& /*group*/) { return open->end(); });
    });
  }

  void add_heap(std::uintptr_t address, std::size_t size) {
    if (!open_) reject("this capture scope is not open");
    open_->add_heap(reinterpret_cast<const void*>(address), size);
  }

  [[nodiscard]] std::size_t shared() const { return report_.shared; }
  [[nodiscard]] std::size_t staged() const { return report_.staged; }

  [[nodiscard]] std::optional<std::string> reason() const {
    return report_.staged != 0 ? std::optional(report_.reason) : std::nullopt;
  }

 private:
  [[nodiscard]] const Membership& membership() const { return nb::cast<Membership&>(group_); }

  nb::object group_;
  std::unique_ptr<Owned<CaptureScope>> open_;
  CaptureReport report_;
};

}  // namespace

void bind_capture(nb::module_& module, nb::class_<Membership>& group) {
  nb::class_<Scope>(module, "CaptureScope", "What Group.capture returns.")
      .def("__enter__",
           [](nb::pointer_and_handle<Scope> self) {
             self.p->enter();
             return nb::borrow(self.h);
           })
      .def("__exit__", &Scope::exit, "exception_type"_a.none(), "exception"_a)
      .def("add_heap", &Scope::add_heap, "address"_a, "size"_a,
           "Promises that virtual memory in this range stays mapped as it is while the graphs may "
           "use it, so that it can be shared.")
      .def_prop_ro("shared", &Scope::shared,
                   "Once it has ended: the ordinary operands that peers use in place.")
      .def_prop_ro("staged", &Scope::staged, "Those that go through staging instead.")
      .def_prop_ro("reason", &Scope::reason, "Why the first of those does, or None.");

  group.def(
      "capture", [](nb::pointer_and_handle<Membership> self) { return Scope(self.h); },
      "A context to put around CUDA graph captures, whose calls then use ordinary memory in place. "
      "Leaving it is collective.");
}

}  // namespace symmem::python
