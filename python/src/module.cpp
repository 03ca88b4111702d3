#include <nanobind/stl/optional.h>
#include <nanobind/stl/string_view.h>

#include <cstring>
#include <exception>

#include "binding.hpp"
#include "callback.hpp"
#include "membership.hpp"

namespace symmem::python {

nb::object to_python(const Error& error) {
  // A message may have been cut short in the middle of a character on its way from a peer.
  const nb::object message = nb::steal(PyUnicode_DecodeUTF8(
      error.what(), static_cast<Py_ssize_t>(std::strlen(error.what())), "replace"));
  return call_python(nb::module_::import_("symmem._error").attr("Error"), message,
                     to_string(error.code()), error.peer());
}

namespace {

void translate(const std::exception_ptr& exception, void* /*payload*/) {
  try {
    std::rethrow_exception(exception);
  } catch (const Error& error) {
    const nb::object raised = to_python(error);
    PyErr_SetObject(raised.type().ptr(), raised.ptr());
  }
}

}  // namespace
}  // namespace symmem::python

NB_MODULE(_core, module) {
  using namespace symmem;
  using namespace symmem::python;

  // What a daemon thread or a graph's callback holds stays until the process ends, and is no leak.
  nb::set_leak_warnings(false);
  nb::register_exception_translator(translate);
  nb::module_::import_("atexit").attr("register")(nb::cpp_function([] {
    begin_exit();
    end_callbacks();
  }));

  module.attr("__version__") = SYMMEM_VERSION;
  module.attr("MAX_GPU_RANKS") = kMaxGpuRanks;
  module.attr("MAX_HOST_RANKS") = kMaxHostRanks;
  module.attr("MAX_NETWORK_RANKS") = kMaxNetworkRanks;
  module.attr("MAX_CHANNELS") = kMaxChannels;
  module.attr("MAX_BATCH") = kMaxBatch;
  module.attr("MAX_NORM_ROW_BYTES") = kMaxNormRowBytes;

  bind_view(module);
  bind_streams(module);
  bind_device(module);
  bind_buffer(module);
  auto group = bind_group(module);
  bind_collectives(group);
  bind_kernels(module, group);
  bind_statistics(module, group);
  bind_capture(module, group);
  bind_point_to_point(group);
  bind_router(module);
  bind_communicator(module);
  bind_store(module);
}
