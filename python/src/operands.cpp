#include "operands.hpp"

#include <cstdint>
#include <optional>

#include "arguments.hpp"
#include "dlpack.hpp"
#include "pytorch.hpp"

namespace symmem::python {
namespace {

StreamView cupy_stream(int ordinal) {
  const nb::handle streams = imported_module("cupy.cuda.stream");
  if (!streams) return {};
  return to_stream(call_python(streams.attr("get_current_stream"), ordinal).attr("ptr"));
}

/// The stream on which an array's library works on it, if the library says.
std::optional<StreamView> stated_stream(const View& view) {
  if (const auto stream = producers_stream(view)) return stream;
  const nb::object interface = nb::getattr(view.array, "__cuda_array_interface__", nb::none());
  if (interface.is_none()) return std::nullopt;
  const nb::object stream = interface.attr("get")("stream");
  return stream.is_none() ? std::nullopt : std::optional(to_stream(stream));
}

/// The one stream that several libraries name.
class Choice {
 public:
  void add(StreamView stream) {
    if (reinterpret_cast<std::uintptr_t>(stream.native()) == kLegacyStream) stream = {};
    if (chosen_ && chosen_->native() != stream.native()) {
      reject("two array libraries have different streams current; choose one with stream=");
    }
    chosen_ = stream;
  }

  [[nodiscard]] bool is_made() const noexcept { return chosen_.has_value(); }
  [[nodiscard]] StreamView stream() const noexcept { return chosen_.value_or(StreamView()); }

 private:
  std::optional<StreamView> chosen_;
};

}  // namespace

void Operands::use(const View& view) {
  if (device_.kind() == DeviceKind::cpu) return;
  from_pytorch_ |= view.library == Library::pytorch;
  from_cupy_ |= view.library == Library::cupy;
  if (view.library == Library::other && has_streams(view.place)) from_others_.push_back(view);
}

void Operands::read(const View& view, std::string_view name) {
  view.require_no_gradient(name);
  use(view);
}

void Operands::write(const View& view, std::string_view name) {
  read(view, name);
  view.begin_write(name);
}

StreamView Operands::stream(nb::handle named) const {
  if (!named.is_none()) return to_stream(named);
  return device_.kind() == DeviceKind::cpu ? StreamView() : current_stream();
}

StreamView Operands::current_stream() const {
  const int ordinal = device_.ordinal();
  Choice choice;
  if (from_pytorch_) choice.add(pytorch::current_stream(ordinal));
  if (from_cupy_) choice.add(cupy_stream(ordinal));

  std::vector<const View*> silent;
  for (const View& view : from_others_) {
    const std::optional<StreamView> stated = stated_stream(view);
    stated ? choice.add(*stated) : silent.push_back(&view);
  }
  if (!choice.is_made()) {
    // A library on its default stream may be merely imported, so it has no say.
    for (const StreamView stream : {pytorch::current_stream(ordinal), cupy_stream(ordinal)}) {
      if (stream.native() != nullptr) choice.add(stream);
    }
  }
  for (const View* view : silent) await_producer(*view, choice.stream());
  return choice.stream();
}

}  // namespace symmem::python
