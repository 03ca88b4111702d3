#include <cstdint>
#include <vector>

#include "invocation.hpp"

namespace symmem::python {
namespace {

using Object = nb::handle;

int to_peer(Object peer) { return to_integer<int>(peer, "peer"); }

SignalOptions signal_options(const Invocation& call, Object channel, Object stream,
                             Object timeout) {
  return {.channel = to_integer<int>(channel, "channel"),
          .stream = call.stream(stream),
          .timeout = to_timeout(timeout)};
}

void put_signal(const Membership& group, Object peer, Object channel, Object stream) {
  Invocation::local(group, "put_signal", [&](Invocation& call) {
    call.run(&Group::put_signal, to_peer(peer), signal_options(call, channel, stream, nb::none()));
  });
}

void wait_signal(const Membership& group, Object peer, Object channel, Object stream,
                 Object timeout) {
  Invocation::local(group, "wait_signal", [&](Invocation& call) {
    call.run(&Group::wait_signal, to_peer(peer), signal_options(call, channel, stream, timeout));
  });
}

void send(const Membership& group, Object data, Object peer, Object stream, Object timeout) {
  Invocation::local(group, "send", [&](Invocation& call) {
    const View message = call.input(data, "data");
    call.run(&Group::send, message, to_peer(peer), call_options(call, stream, timeout));
  });
}

void recv(const Membership& group, Object data, Object peer, Object stream, Object timeout) {
  Invocation::local(group, "recv", [&](Invocation& call) {
    const View message = call.output(data, "data");
    call.run(&Group::recv, message, to_peer(peer), call_options(call, stream, timeout));
  });
}

/// `(data, peer)` pairs, which may have a tag as a third member, as `Send`s or `Recv`s, whose
/// memory `held` keeps alive.
template <class Message, class Import>
std::vector<Message> to_messages(Object pairs, std::string_view name, std::vector<View>& held,
                                 const Import& import) {
  std::vector<Message> messages;
  for (const Object pair : to_list(pairs, name)) {
    const bool is_sequence = nb::isinstance<nb::tuple>(pair) || nb::isinstance<nb::list>(pair);
    const std::size_t length = is_sequence ? nb::len(pair) : 0;
    if (length != 2 && length != 3) reject_value(name, "(data, peer) pairs", pair);
    const auto tag = length == 3 ? to_integer<std::uint16_t>(pair[2], "tag") : std::uint16_t{0};
    messages.push_back({held.emplace_back(import(pair[0])), to_peer(pair[1]), tag});
  }
  return messages;
}

void send_recv(const Membership& group, Object sends, Object receives, Object stream,
               Object timeout) {
  Invocation::local(group, "send_recv", [&](Invocation& call) {
    std::vector<View> held;
    const auto outgoing = to_messages<Send>(
        sends, "sends", held, [&](Object data) { return call.input(data, "a send's data"); });
    const auto incoming = to_messages<Recv>(receives, "receives", held, [&](Object data) {
      return call.output(data, "a receive's data");
    });
    call.run(&Group::send_recv, outgoing, incoming, call_options(call, stream, timeout));
  });
}

void put(const Membership& group, Object source, Object destination, Object peer, Object signal,
         Object stream) {
  Invocation::local(group, "put", [&](Invocation& call) {
    const View from = call.input(source, "source");
    const View to = call.output(destination, "destination");
    call.run(&Group::put, from, to, to_peer(peer),
             PutOptions{to_optional_int(signal, "signal"), call.stream(stream)});
  });
}

void get(const Membership& group, Object source, Object destination, Object peer, Object stream) {
  Invocation::local(group, "get", [&](Invocation& call) {
    const View from = call.input(source, "source");
    const View to = call.output(destination, "destination");
    call.run(&Group::get, from, to, to_peer(peer), GetOptions{call.stream(stream)});
  });
}

}  // namespace

void bind_point_to_point(nb::class_<Membership>& group) {
  group
      .def("put_signal", put_signal, "peer"_a, nb::kw_only(), "channel"_a = 0, stream_parameter(),
           "Counts one signal on the peer, with release order. It never blocks.")
      .def("wait_signal", wait_signal, "peer"_a, nb::kw_only(), "channel"_a = 0, stream_parameter(),
           timeout_parameter(), "Takes one of the peer's signals, with acquire order.")
      .def("send", send, "data"_a, "peer"_a, nb::kw_only(), stream_parameter(), timeout_parameter(),
           "Sends a message. It may wait for the peer's recv.")
      .def("recv", recv, "data"_a, "peer"_a, nb::kw_only(), stream_parameter(), timeout_parameter(),
           "Receives the peer's next message, which must agree in count and dtype.")
      .def("send_recv", send_recv, "sends"_a, "receives"_a, nb::kw_only(), stream_parameter(),
           timeout_parameter(), "Moves two lists of (data, peer) together, so none can deadlock.")
      .def("put", put, "source"_a, "destination"_a, "peer"_a, nb::kw_only(),
           "signal"_a = nb::none(), stream_parameter(),
           "Copies source to the place on the peer that destination is in this rank's buffer.")
      .def("get", get, "source"_a, "destination"_a, "peer"_a, nb::kw_only(), stream_parameter(),
           "Copies from the place on the peer that source is in this rank's buffer.");
}

}  // namespace symmem::python
