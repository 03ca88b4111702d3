// Groups whose ranks meet through a store of `torch.distributed`.
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <memory>
#include <string>
#include <vector>

#include <symmem/store.hpp>

#include "arguments.hpp"
#include "callback.hpp"
#include "interrupt.hpp"
#include "membership.hpp"

namespace symmem::python {
namespace {

class PythonStore final : public Store {
 public:
  explicit PythonStore(nb::handle store) : store_(share(store)) {}

  void set(const std::string& key, const std::string& value) override {
    const Locked locked;
    call("set", key, nb::bytes(value.data(), value.size()));
  }

  void remove(const std::string& key) override {
    const Locked locked;
    call("delete_key", key);
  }

  bool has_all(const std::vector<std::string>& keys) override {
    const Locked locked;
    check_signals();
    return nb::cast<bool>(call("check", keys));
  }

  std::vector<std::string> get(const std::vector<std::string>& keys) override {
    const Locked locked;
    std::vector<std::string> values;
    for (const nb::handle value : call("multi_get", keys)) {
      const auto bytes = nb::cast<nb::bytes>(value);
      values.emplace_back(bytes.c_str(), bytes.size());
    }
    return values;
  }

 private:
  template <class... Arguments>
  nb::object call(const char* method, const Arguments&... arguments) const {
    return call_python(nb::getattr(store_.get(), method), arguments...);
  }

  Shared store_;
};

Membership group_from_store(nb::handle device, int rank, int size, nb::handle store,
                            nb::handle has_left, const std::string& name, nb::handle timeout,
                            const std::string& description, const std::vector<int>& global_ranks) {
  const Device own = to_device(device);
  const GroupOptions options{.timeout = to_timeout(timeout),
                             .name = name,
                             .calls = Calls::collectives,
                             .description = description,
                             .global_ranks = global_ranks};
  const AllGather all_gather = all_gather_over(
      std::make_unique<PythonStore>(store), name, rank, size,
      options.timeout.value_or(to_timeout(nb::getattr(store, "timeout")).value()),
      [shared = share(has_left)](int peer) {
        const Locked locked;
        return nb::cast<bool>(call_python(shared.get(), peer));
      },
      global_ranks);
  const auto form = [&] {
    const Unlocked unlocked;
    return Group::from_all_gather(own, rank, size, all_gather, options);
  };
  return Membership(form());
}

}  // namespace

void bind_store(nb::module_& module) {
  module.def("_group_from_store", group_from_store, "device"_a, "rank"_a, "size"_a, "store"_a,
             "has_left"_a, "name"_a, "timeout"_a.none(), "description"_a = "",
             "global_ranks"_a = std::vector<int>());
}

}  // namespace symmem::python
