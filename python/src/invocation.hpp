#pragma once

#include <functional>
#include <memory>
#include <string_view>

#include "arguments.hpp"
#include "interrupt.hpp"
#include "membership.hpp"
#include "operands.hpp"

namespace symmem::python {

/// One call on a group, from the conversion of its arguments to its result.
class Invocation {
 public:
  /// Runs `body(call)`, which converts the arguments and ends in `call.run`. Peers wait for this
  /// rank, so an argument that never reaches the library aborts the group, with the cause.
  template <class Body>
  static auto collective(const Membership& group, std::string_view name, const Body& body) {
    return Invocation(group, name, /*awaited=*/true).guard(body);
  }

  /// The same, for a call whose refusal leaves the group as it was.
  template <class Body>
  static auto local(const Membership& group, std::string_view name, const Body& body) {
    return Invocation(group, name, /*awaited=*/false).guard(body);
  }

  [[nodiscard]] const Group& group() const noexcept { return *group_; }

  [[nodiscard]] View input(nb::handle array, std::string_view name = "input");
  [[nodiscard]] View output(nb::handle array, std::string_view name = "out");

  // The same, but empty for `None`.
  [[nodiscard]] View optional_input(nb::handle array, std::string_view name) {
    return array.is_none() ? View() : input(array, name);
  }
  [[nodiscard]] View optional_output(nb::handle array, std::string_view name) {
    return array.is_none() ? View() : output(array, name);
  }

  /// Gives an operand that an earlier call converted its say in this call's stream.
  void uses(const View& view) { operands_.use(view); }

  /// Precedes a call of the library that never waits, and so keeps the GIL.
  void hand_over() noexcept { started_ = true; }

  /// The stream that the call runs on. Ask once all the operands have been converted.
  [[nodiscard]] StreamView stream(nb::handle named) const { return operands_.stream(named); }

  /// Calls a member of `Group` without the GIL.
  template <class Member, class... Arguments>
  auto run(Member member, const Arguments&... arguments) {
    const AbortOnInterrupt interruptible(*group_);
    check_signals();  // A Ctrl-C from just before the line above.
    started_ = true;
    const Unlocked unlocked;
    return std::invoke(member, *group_, arguments...);
  }

 private:
  Invocation(const Membership& group, std::string_view name, bool awaited)
      : group_(group.share()), operands_(group_->device()), name_(name), awaited_(awaited) {}

  template <class Body>
  auto guard(const Body& body) {
    const ParkAtExit park;  // An argument may run Python code.
    try {
      return raising_deferred([&] { return body(*this); });
    } catch (const Error& error) {
      fail(error);
    } catch (const nb::python_error& error) {
      tell_peers(nb::repr(error.value()).c_str());
      throw;
    }
  }

  [[nodiscard]] View import(nb::handle array, std::string_view name) const;
  [[noreturn]] void fail(const Error& error);
  void tell_peers(std::string_view cause);

  std::shared_ptr<Group> group_;  // Another thread may close it meanwhile.
  Operands operands_;
  std::string_view name_;
  bool awaited_;
  bool started_ = false;
};

// The parameters that most calls end with. `none()` lets a wrong None reach `Invocation`, to be
// refused there.
inline auto algorithm_parameter() { return "algorithm"_a.none() = "automatic"; }
inline auto stream_parameter() { return "stream"_a = nb::none(); }
inline auto timeout_parameter() { return "timeout"_a = nb::none(); }

inline CallOptions call_options(const Invocation& call, nb::handle stream, nb::handle timeout) {
  return {.stream = call.stream(stream), .timeout = to_timeout(timeout)};
}

}  // namespace symmem::python
