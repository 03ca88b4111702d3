// What every file of the extension shares.
#pragma once

#include <nanobind/nanobind.h>
#include <unistd.h>

#include <cstddef>
#include <new>
#include <string>
#include <utility>

#include <symmem/symmem.hpp>

#include "gil.hpp"

namespace symmem::python {

namespace nb = nanobind;
using namespace nb::literals;

/// A `T` that Python owns. It lets go of the GIL to die, because dropping it may join a thread
/// that needs the GIL for a callback. A forked child never drops it, since it is the parent's.
template <class T>
struct Owned : T {
  explicit Owned(T value) : T(std::move(value)) {}
  Owned(Owned&&) noexcept = default;
  Owned& operator=(Owned&&) = delete;

  ~Owned() {
    if (getpid() != process_) {
      alignas(T) std::byte abandoned[sizeof(T)];
      new (abandoned) T(std::move(static_cast<T&>(*this)));
      return;
    }
    const Unlocked unlocked;
    const T dropped = std::move(static_cast<T&>(*this));
  }

 private:
  pid_t process_ = getpid();
};

[[noreturn, gnu::cold]] inline void reject(const std::string& message) {
  throw Error(ErrorCode::invalid_argument, message);
}

/// A module that the program has imported already, or null.
inline nb::handle imported_module(const char* name) {
  return PyDict_GetItemString(PyImport_GetModuleDict(), name);
}

/// `error` as a `symmem.Error`.
nb::object to_python(const Error& error);

class Membership;

void bind_view(nb::module_& module);
void bind_streams(nb::module_& module);
void bind_device(nb::module_& module);
void bind_buffer(nb::module_& module);
nb::class_<Membership> bind_group(nb::module_& module);
void bind_collectives(nb::class_<Membership>& group);
void bind_kernels(nb::module_& module, nb::class_<Membership>& group);
void bind_capture(nb::module_& module, nb::class_<Membership>& group);
void bind_point_to_point(nb::class_<Membership>& group);
void bind_statistics(nb::module_& module, nb::class_<Membership>& group);
void bind_router(nb::module_& module);
void bind_communicator(nb::module_& module);
void bind_store(nb::module_& module);

}  // namespace symmem::python
