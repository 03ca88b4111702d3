// The collectives of `torch.ops.symm_mem`. Every algorithm but multicast gives the same bits, so
// symmem picks one-shot or two-shot by size, whichever an op is named after.

#include <ATen/ops/empty.h>

#include "c10d/tags.hpp"
#include "convert.hpp"
#include "symmetric/allocator.hpp"
#include "symmetric/kernel.hpp"

namespace symmem::pytorch::symmetric {
namespace {

using Text = const std::string&;

/// The group of a call, and what it can do with the call's symmetric operand. As in PyTorch, an
/// operand's first call is also its rendezvous. Unlike there, it may be an ordinary tensor.
class Operand {
 public:
  Operand(const Tensor& tensor, Text group_name) : tensor_(tensor) {
    if (const auto allocation =
            Allocator::of(tensor.device().type())->find(tensor.storage().data())) {
      const Mapping& mapping = allocation->share(group_name);
      ordered_ = mapping.ordered;
      has_multicast_ = mapping.buffer.handle().multicast != nullptr;
    } else {
      ordered_ = OrderedGroup::of(group_name, tensor.device());
    }
  }

  /// Runs `launch(group, stream)`, where `other` is the call's second tensor.
  template <class Launch>
  void run(const Tensor& other, const Launch& launch) const {
    ordered_->collective([&](Group& group, StreamView stream) {
      require_same_device(tensor_, other);
      launch(group, stream);
    });
  }

  /// Chooses multicast (NVLS) if the switch can carry the operand in pieces of this size.
  [[nodiscard]] Algorithm multicast_if_able(std::size_t piece_bytes) const {
    constexpr std::size_t kUnit = 16;
    const auto address = reinterpret_cast<std::uintptr_t>(tensor_.const_data_ptr());
    const bool able = has_multicast_ && (address | piece_bytes) % kUnit == 0;
    return able ? Algorithm::multicast : Algorithm::automatic;
  }

 private:
  const Tensor& tensor_;
  std::shared_ptr<OrderedGroup> ordered_;
  bool has_multicast_ = false;
};

ReduceOp to_reduce_op(Text name) { return name == "sum" ? ReduceOp::sum : parse_reduce_op(name); }

bool switch_can_reduce(c10::ScalarType type, ReduceOp op) {
  return op == ReduceOp::sum &&
         (type == c10::kFloat || type == c10::kHalf || type == c10::kBFloat16);
}

/// `empty_like` would take one more trip through the dispatcher.
Tensor output_for(const Tensor& input) { return at::empty(input.sizes(), input.options()); }

/// A type that symmem lacks goes as bytes, and the call's tag names it.
AnySpan to_movable(const Tensor& tensor) {
  return find_data_type(tensor.scalar_type()) ? to_span(tensor) : to_bytes(tensor);
}

enum class Multimem : bool { no, yes };

template <Multimem Wanted>
Tensor all_reduce_out(const Tensor& input, Text reduce_op, Text group_name, const Tensor& out) {
  const Operand operand(input, group_name);
  operand.run(out, [&](Group& group, StreamView stream) {
    require_sizes(out, input.sizes(), "the output");
    ReduceOptions options{.op = to_reduce_op(reduce_op), .stream = stream};
    if (Wanted == Multimem::yes && switch_can_reduce(input.scalar_type(), options.op)) {
      options.algorithm = operand.multicast_if_able(input.nbytes());
    }
    group.all_reduce(to_span(input), to_span(out), options);
  });
  return out;
}

template <Multimem Wanted>
Tensor all_reduce(const Tensor& input, Text reduce_op, Text group_name) {
  return all_reduce_out<Wanted>(input, reduce_op, group_name, output_for(input));
}

template <Multimem Wanted>
Tensor all_reduce_in_place(const Tensor& input, Text reduce_op, Text group_name) {
  return all_reduce_out<Wanted>(input, reduce_op, group_name, input);
}

/// PyTorch's kernel goes through `symm_buffer`. symmem's has staging of its own.
Tensor all_reduce_copy_out(const Tensor& symm_buffer, const Tensor& local_input, Text reduce_op,
                           Text group_name, const Tensor& out) {
  Operand(symm_buffer, group_name).run(local_input, [&](Group& group, StreamView stream) {
    require(local_input.numel() <= symm_buffer.numel(), "local_input has ", local_input.numel(),
            " elements, and symm_buffer only ", symm_buffer.numel());
    require_same_device(local_input, out);
    require_sizes(out, local_input.sizes(), "the output");
    group.all_reduce(to_span(local_input), to_span(out),
                     {.op = to_reduce_op(reduce_op), .stream = stream});
  });
  return out;
}

Tensor all_reduce_copy(const Tensor& symm_buffer, const Tensor& local_input, Text reduce_op,
                       Text group_name) {
  return all_reduce_copy_out(symm_buffer, local_input, reduce_op, group_name,
                             output_for(local_input));
}

Tensor reduce_out(const Tensor& input, Text reduce_op, std::int64_t root, Text group_name,
                  const Tensor& out) {
  Operand(input, group_name).run(out, [&](Group& group, StreamView stream) {
    require(root >= 0 && root < group.size(), "root ", root, " is not a rank of this group of ",
            group.size());
    if (root == group.rank()) require_sizes(out, input.sizes(), "the output");
    group.reduce(to_span(input), to_span(out), static_cast<int>(root),
                 {.op = to_reduce_op(reduce_op), .stream = stream});
  });
  return out;
}

Tensor reduce_scatter_out(const Tensor& input, Text group_name, bool split_last_dim,
                          const Tensor& output) {
  Operand(input, group_name).run(output, [&](Group& group, StreamView stream) {
    require(split_last_dim ? input.dim() >= 1 : input.dim() == 1, "the input must have ",
            split_last_dim ? "a dimension" : "one dimension", ", and has sizes ", input.sizes());
    const std::int64_t columns = input.size(-1);
    require(columns % group.size() == 0, "the input's last dimension, ", columns,
            ", does not divide among ", group.size(), " ranks");
    c10::DimVector share(input.sizes());
    share.back() /= group.size();
    require_sizes(output, share, "the output");
    const std::size_t rows = input.numel() != 0 ? input.numel() / columns : 1;
    group.reduce_scatter(to_span(input), to_span(output), {.rows = rows, .stream = stream});
  });
  return output;
}

Tensor all_gather_out(const Tensor& input, Text group_name, const Tensor& out) {
  const Operand operand(out, group_name);
  operand.run(input, [&](Group& group, StreamView stream) {
    require(input.dim() >= 1, "the input must have a dimension");
    require(input.scalar_type() == out.scalar_type(), "the output must be of type ",
            input.scalar_type(), ", not ", out.scalar_type());
    c10::DimVector whole(input.sizes());
    whole.front() *= group.size();
    require_sizes(out, whole, "the output");
    group.all_gather(to_movable(input), to_movable(out),
                     {.algorithm = operand.multicast_if_able(input.nbytes()),
                      .stream = stream,
                      .tag = distributed::collective_tag(input)});
  });
  return out;
}

}  // namespace

void add_collective_kernels(const Kernels& kernels) {
  kernels.add<all_reduce<Multimem::no>>("one_shot_all_reduce");
  kernels.add<all_reduce_out<Multimem::no>>("one_shot_all_reduce_out");
  kernels.add<all_reduce_copy>("one_shot_all_reduce_copy");
  kernels.add<all_reduce_copy_out>("one_shot_all_reduce_copy_out");
  kernels.add<all_reduce_in_place<Multimem::no>>("two_shot_all_reduce_");
  kernels.add<all_reduce_out<Multimem::no>>("two_shot_all_reduce_out");
  kernels.add<reduce_scatter_out>("reduce_scatter_out");
  kernels.add<all_reduce_in_place<Multimem::yes>>("multimem_all_reduce_");
  kernels.add<all_reduce<Multimem::yes>>("multimem_one_shot_all_reduce");
  kernels.add<all_reduce_out<Multimem::yes>>("multimem_one_shot_all_reduce_out");
  kernels.add<reduce_out>("multimem_one_shot_reduce_out");
  kernels.add<all_gather_out>("multimem_all_gather_out");
}

}  // namespace symmem::pytorch::symmetric
