#include "invocation.hpp"

#include <string>

#include "dlpack.hpp"

namespace symmem::python {

View Invocation::import(nb::handle array, std::string_view name) const {
  View view = import_array(array, name, group_->device());
  view.require_type(name);
  return view;
}

View Invocation::input(nb::handle array, std::string_view name) {
  View view = import(array, name);
  operands_.read(view, name);
  return view;
}

View Invocation::output(nb::handle array, std::string_view name) {
  View view = import(array, name);
  operands_.write(view, name);
  return view;
}

void Invocation::fail(const Error& error) {
  if (started_) {
    check_signals();  // After Ctrl-C the caller gets KeyboardInterrupt, not its effect.
    throw error;
  }
  tell_peers(error.what());
  throw Error(error.code(), std::string(name_) + ": " + error.what());
}

void Invocation::tell_peers(std::string_view cause) {
  if (!awaited_ || started_) return;
  const Unlocked unlocked;
  group_->abort(std::string(name_) + ": " + std::string(cause));
  // Aborting has let the work behind a failed GPU call run, so the program must hear of that call.
  const std::optional<Error> first = group_->status();
  if (first && first->code() != ErrorCode::aborted) throw Error(*first);
}

}  // namespace symmem::python
