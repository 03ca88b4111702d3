#include "network.hpp"

#include <cstring>
#include <memory>
#include <string>

#include "arguments.hpp"
#include "callback.hpp"
#include "interrupt.hpp"

namespace symmem::python {
namespace {

// `PyBUF_READ` and `PyBUF_WRITE`, which the limited API names only from Python 3.11 on.
constexpr int kReadable = 0x100;
constexpr int kWritable = 0x200;

nb::list lend(std::span<const MessageBatch::Message> messages, int access) {
  nb::list pairs;
  for (const auto& [data, bytes, peer] : messages) {
    PyObject* view =
        PyMemoryView_FromMemory(static_cast<char*>(data), static_cast<Py_ssize_t>(bytes), access);
    pairs.append(nb::make_tuple(nb::steal(view), peer));
  }
  return pairs;
}

/// A `symmem.Error` keeps its code and peer.
Error from_python(const nb::python_error& error) {
  const nb::handle raised = error.value();
  if (error.matches(nb::module_::import_("symmem._error").attr("Error"))) {
    for (int number = 0; number <= static_cast<int>(ErrorCode::system); ++number) {
      const auto code = static_cast<ErrorCode>(number);
      if (to_string(code) != nb::str(raised.attr("code")).c_str()) continue;
      return {code, nb::str(raised).c_str(), to_optional_int(raised.attr("peer"), "peer")};
    }
  }
  return {ErrorCode::system, nb::repr(raised).c_str()};
}

void exchange_through(nb::handle exchange, const MessageBatch& batch) {
  const Locked locked;
  // Python may keep the batch for longer than its group lives.
  const auto check = std::make_shared<std::function<void()>>(batch.check);
  const auto check_if_current = [weak = std::weak_ptr(check)] {
    if (const auto current = weak.lock()) (*current)();
  };
  try {
    call_python(exchange,
                call_python(nb::module_::import_("symmem._network").attr("MessageBatch"),
                            lend(batch.sends, kReadable), lend(batch.receives, kWritable),
                            batch.tag, batch.timeout.count(), nb::cpp_function(check_if_current)));
  } catch (const nb::python_error& error) {
    throw from_python(error);
  }
}

void call_or_defer(nb::handle callable) {
  try {
    callable();
  } catch (const nb::python_error& error) {
    defer(error);
  }
}

}  // namespace

AllGather to_all_gather(nb::handle callable) {
  return [shared = share_callable(callable, "all_gather")](std::span<const std::byte> mine,
                                                           std::span<std::byte> all) {
    const Locked locked;
    const nb::object pieces = call_python(shared.get(), nb::bytes(mine.data(), mine.size()));
    const nb::bytes joined(nb::bytes("").attr("join")(to_list(pieces, "all_gather's result")));
    if (joined.size() != all.size()) {
      reject("all_gather must return every rank's bytes: " + std::to_string(all.size()) +
             " in all, not " + std::to_string(joined.size()));
    }
    std::memcpy(all.data(), joined.data(), all.size());
  };
}

Network to_network(nb::handle object) {
  const auto member = [&](const char* name) -> nb::object {
    if (!nb::hasattr(object, name)) reject(std::string("network has no attribute ") + name);
    return object.attr(name);
  };
  Network network{to_integer<int>(member("rank"), "network.rank"),
                  to_integer<int>(member("size"), "network.size"),
                  to_all_gather(member("all_gather")),
                  [exchange = share_callable(member("exchange"), "network.exchange")](
                      const MessageBatch& batch) { exchange_through(exchange.get(), batch); }};
  if (nb::hasattr(object, "split")) {
    network.split = [split = share_callable(member("split"), "network.split")](int color, int key) {
      const Locked locked;
      return to_network(call_python(split.get(), color, key));
    };
  }
  if (nb::hasattr(object, "progress")) {
    network.progress = [progress = share_callable(member("progress"), "network.progress")] {
      notify(progress, call_or_defer);
    };
  }
  return network;
}

}  // namespace symmem::python
