#include <nanobind/stl/optional.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <cstddef>
#include <cstdint>
#include <limits>
#include <optional>
#include <vector>

#include "invocation.hpp"

namespace symmem::python {
namespace {

using Object = nb::handle;

/// Returns the name of the algorithm that ran.
template <class Body>
std::string_view collective(const Membership& group, std::string_view name, const Body& body) {
  return to_string(Invocation::collective(group, name, body));
}

std::uint32_t to_tag(Object tag) { return to_integer<std::uint32_t>(tag, "tag"); }

ScaleLayout to_scale_layout(Object name) {
  if (name.is_none()) return ScaleLayout::row_major;
  return parse_scale_layout(to_text(name, "scale_layout"));
}

ReduceOptions reduce_options(const Invocation& call, Object op, Object algorithm, Object stream,
                             Object timeout, Object tag, Object kernel) {
  return {.op = to_op(op),
          .algorithm = to_algorithm(algorithm),
          .stream = call.stream(stream),
          .timeout = to_timeout(timeout),
          .tag = to_tag(tag),
          .kernel = to_kernel(kernel)};
}

CopyOptions copy_options(const Invocation& call, Object algorithm, Object stream, Object timeout,
                         Object tag, Object kernel) {
  return {.algorithm = to_algorithm(algorithm),
          .stream = call.stream(stream),
          .timeout = to_timeout(timeout),
          .tag = to_tag(tag),
          .kernel = to_kernel(kernel)};
}

/// `out`, or if that is `None` the input itself.
View in_place_or(Invocation& call, const View& input, Object out) {
  if (!out.is_none()) return call.output(out);
  input.begin_write("input");
  return input;
}

auto all_reduce(const Membership& group, Object input, Object out, Object op, Object algorithm,
                Object stream, Object timeout, Object tag, Object kernel) {
  return collective(group, "all_reduce", [&](Invocation& call) {
    const View source = call.input(input);
    const View result = in_place_or(call, source, out);
    return call.run(&Group::all_reduce, source, result,
                    reduce_options(call, op, algorithm, stream, timeout, tag, kernel));
  });
}

auto reduce(const Membership& group, Object input, Object out, Object root, Object op,
            Object algorithm, Object stream, Object timeout, Object tag, Object kernel) {
  return collective(group, "reduce", [&](Invocation& call) {
    const int target = to_integer<int>(root, "root");
    const View source = call.input(input);
    const View result = target == call.group().rank() ? in_place_or(call, source, out) : View{};
    return call.run(&Group::reduce, source, result, target,
                    reduce_options(call, op, algorithm, stream, timeout, tag, kernel));
  });
}

auto reduce_scatter(const Membership& group, Object input, Object out, Object op, Object counts,
                    Object rows, Object algorithm, Object stream, Object timeout, Object tag,
                    Object kernel) {
  return collective(group, "reduce_scatter", [&](Invocation& call) {
    const View source = call.input(input);
    const View result = call.output(out);
    const std::vector<std::size_t> shares = to_counts(counts);
    const ReduceScatterOptions options{.op = to_op(op),
                                       .algorithm = to_algorithm(algorithm),
                                       .counts = shares,
                                       .rows = to_integer<std::size_t>(rows, "rows"),
                                       .stream = call.stream(stream),
                                       .timeout = to_timeout(timeout),
                                       .tag = to_tag(tag),
                                       .kernel = to_kernel(kernel)};
    return call.run(&Group::reduce_scatter, source, result, options);
  });
}

auto all_reduce_rms_norm(const Membership& group, Object input, Object residual, Object weight,
                         Object out, Object residual_out, Object scale, Object scales_out,
                         Object quantization, Object scale_layout, Object epsilon, Object algorithm,
                         Object stream, Object timeout, Object kernel) {
  return collective(group, "all_reduce_rms_norm", [&](Invocation& call) {
    const View summand = call.input(input);
    const View old_residual = call.input(residual, "residual");
    const View gain = call.input(weight, "weight");
    const View new_residual = residual_out.is_none() ? call.output(residual, "residual")
                                                     : call.output(residual_out, "residual_out");
    const View normalised = in_place_or(call, summand, out);
    const View divisor = call.optional_input(scale, "scale");
    const View scales = call.optional_output(scales_out, "scales_out");
    return call.run(
        &Group::all_reduce_rms_norm,
        RmsNormOperands{summand, old_residual, gain, new_residual, normalised, divisor, scales},
        RmsNormOptions{.epsilon = static_cast<float>(to_real(epsilon, "epsilon")),
                       .algorithm = to_algorithm(algorithm),
                       .stream = call.stream(stream),
                       .timeout = to_timeout(timeout),
                       .kernel = to_kernel(kernel),
                       .quantization = to_quantization(quantization),
                       .scale_layout = to_scale_layout(scale_layout)});
  });
}

auto all_gather(const Membership& group, Object input, Object out, Object counts, Object algorithm,
                Object stream, Object timeout, Object tag, Object kernel) {
  return collective(group, "all_gather", [&](Invocation& call) {
    const View source = call.input(input);
    const View result = call.output(out);
    const std::vector<std::size_t> shares = to_counts(counts);
    return call.run(&Group::all_gather, source, result,
                    AllGatherOptions{.algorithm = to_algorithm(algorithm),
                                     .counts = shares,
                                     .stream = call.stream(stream),
                                     .timeout = to_timeout(timeout),
                                     .tag = to_tag(tag),
                                     .kernel = to_kernel(kernel)});
  });
}

auto broadcast(const Membership& group, Object data, Object root, Object algorithm, Object stream,
               Object timeout, Object tag, Object kernel) {
  return collective(group, "broadcast", [&](Invocation& call) {
    const int origin = to_integer<int>(root, "root");
    const View view =
        origin == call.group().rank() ? call.input(data, "data") : call.output(data, "data");
    return call.run(&Group::broadcast, view, origin,
                    copy_options(call, algorithm, stream, timeout, tag, kernel));
  });
}

auto gather(const Membership& group, Object input, Object out, Object root, Object algorithm,
            Object stream, Object timeout, Object tag, Object kernel) {
  return collective(group, "gather", [&](Invocation& call) {
    const int target = to_integer<int>(root, "root");
    const View source = call.input(input);
    const View result = target == call.group().rank() ? call.output(out) : View{};
    return call.run(&Group::gather, source, result, target,
                    copy_options(call, algorithm, stream, timeout, tag, kernel));
  });
}

auto scatter(const Membership& group, Object input, Object out, Object root, Object algorithm,
             Object stream, Object timeout, Object tag, Object kernel) {
  return collective(group, "scatter", [&](Invocation& call) {
    const int origin = to_integer<int>(root, "root");
    const View source = origin == call.group().rank() ? call.input(input) : View{};
    const View result = call.output(out);
    return call.run(&Group::scatter, source, result, origin,
                    copy_options(call, algorithm, stream, timeout, tag, kernel));
  });
}

auto all_to_all(const Membership& group, Object input, Object out, Object algorithm, Object stream,
                Object timeout, Object tag, Object kernel) {
  return collective(group, "all_to_all", [&](Invocation& call) {
    const View source = call.input(input);
    const View result = in_place_or(call, source, out);
    return call.run(&Group::all_to_all, source, result,
                    copy_options(call, algorithm, stream, timeout, tag, kernel));
  });
}

bool is_list_or_tuple(Object value) {
  return nb::isinstance<nb::list>(value) || nb::isinstance<nb::tuple>(value);
}

auto all_to_all_uneven(const Membership& group, Object input, Object out, Object send_counts,
                       Object received_counts, Object algorithm, Object stream, Object timeout,
                       Object tag, Object kernel) {
  return collective(group, "all_to_all_uneven", [&](Invocation& call) {
    const View source = call.input(input);
    const View result = call.output(out);
    const auto run = [&](const auto& counts) {
      const auto uneven = [](Group& self, const auto&... arguments) {
        return self.all_to_all_uneven(arguments...);
      };
      return call.run(uneven, source, result, counts,
                      copy_options(call, algorithm, stream, timeout, tag, kernel));
    };
    if (is_list_or_tuple(send_counts) != is_list_or_tuple(received_counts)) {
      reject("send_counts and received_counts must both be lists, or both be arrays");
    }
    if (is_list_or_tuple(send_counts)) {
      return run(HostCounts{to_counts(send_counts), to_counts(received_counts)});
    }
    const View sent = call.input(send_counts, "send_counts");
    const View received = call.output(received_counts, "received_counts");
    return run(DeviceCounts{sent, received});
  });
}

void barrier(const Membership& group, Object channel, Object stream, Object timeout, Object tag,
             Object kernel) {
  Invocation::collective(group, "barrier", [&](Invocation& call) {
    call.run(&Group::barrier, BarrierOptions{.channel = to_optional_int(channel, "channel"),
                                             .stream = call.stream(stream),
                                             .timeout = to_timeout(timeout),
                                             .tag = to_tag(tag),
                                             .kernel = to_kernel(kernel)});
  });
}

}  // namespace

void bind_collectives(nb::class_<Membership>& group) {
  const auto tag = "tag"_a.none() = 0;
  const auto kernel = "kernel"_a = nb::none();
  const auto define = [&](const char* name, auto function, const char* doc,
                          const auto&... parameters) {
    group.def(name, function, parameters..., algorithm_parameter(), stream_parameter(),
              timeout_parameter(), tag, kernel, doc);
  };
  const auto input = "input"_a.none();
  const auto out = "out"_a.none();
  const auto optional_out = "out"_a = nb::none();
  const auto root = "root"_a.none();
  const auto op = "op"_a.none() = "sum";
  const auto counts = "counts"_a = nb::none();

  define("all_reduce", all_reduce, "Reduces all ranks' input into out, or in place.", input,
         optional_out, nb::kw_only(), op);
  define("reduce", reduce, "Reduces all ranks' input into the root's out, or its input.", input,
         optional_out, nb::kw_only(), root, op);
  define("reduce_scatter", reduce_scatter,
         "Reduces, and gives each rank its share of each of the input's rows.", input, out,
         nb::kw_only(), op, counts, "rows"_a.none() = 1);
  group.def(
      "all_reduce_rms_norm", all_reduce_rms_norm, input, "residual"_a.none(), "weight"_a.none(),
      optional_out, nb::kw_only(), "residual_out"_a = nb::none(), "scale"_a = nb::none(),
      "scales_out"_a = nb::none(), "quantization"_a = nb::none(), "scale_layout"_a = nb::none(),
      "epsilon"_a.none() = 1e-6, algorithm_parameter(), stream_parameter(), timeout_parameter(),
      kernel,
      "Sums input, adds residual into residual_out and writes its RMSNorm to out. Unless given, "
      "residual_out is residual and out is input. A quantization writes its scales to scales_out.");
  define("all_gather", all_gather, "Fills out with every rank's input, in rank order.", input, out,
         nb::kw_only(), counts);
  define("broadcast", broadcast, "Copies the root's data to every rank.", "data"_a.none(), root,
         nb::kw_only());
  define("gather", gather, "Fills the root's out with every rank's input, in rank order.", input,
         optional_out, nb::kw_only(), root);
  define("scatter", scatter, "Gives each rank its share of the root's input.", input, out,
         nb::kw_only(), root);
  define("all_to_all", all_to_all, "Sends share i of input to rank i; in place without out.", input,
         optional_out, nb::kw_only());
  define(
      "all_to_all_uneven", all_to_all_uneven,
      "An all-to-all with a count for each rank (all-to-allv). The counts are int64 arrays in the "
      "device's memory, and received_counts is filled in; or they are lists, which must agree.",
      input, out, "send_counts"_a.none(), "received_counts"_a.none(), nb::kw_only());
  group.def("barrier", barrier, nb::kw_only(), "channel"_a = nb::none(), stream_parameter(),
            timeout_parameter(), tag, kernel,
            "What any rank wrote before it, every rank can read after it.");
}

void bind_kernels(nb::module_& module, nb::class_<Membership>& group) {
  const auto algorithm = [](const KernelInfo& self) { return to_string(self.algorithm); };
  const auto max_bytes = [](const KernelInfo& self) -> std::optional<std::size_t> {
    if (self.max_bytes == std::numeric_limits<std::size_t>::max()) return std::nullopt;
    return self.max_bytes;
  };
  nb::class_<KernelInfo>(module, "KernelInfo", "One way to run a collective.")
      .def_ro("name", &KernelInfo::name)
      .def_prop_ro("algorithm", algorithm)
      .def_prop_ro("max_bytes", max_bytes,
                   "The most bytes that the call's largest operand may have; None for any size.")
      .def("__repr__", [](const KernelInfo& self) {
        return nb::str("<symmem.KernelInfo {}>").format(self.name);
      });

  const auto kernels = [](const Membership& self, Object name) {
    return self.share()->kernels(to_text(name, "collective"));
  };
  const auto last_kernel = [](const Membership& self) -> std::optional<std::string_view> {
    const std::string_view name = self.share()->last_kernel();
    if (name.empty()) return std::nullopt;
    return name;
  };
  group
      .def("kernels", kernels, "collective"_a.none(),
           "The kernels that this group has for a collective, which is named as its method is.")
      .def_prop_ro("last_kernel", last_kernel,
                   "The kernel of the last collective that this rank queued, or None.");
}

}  // namespace symmem::python
