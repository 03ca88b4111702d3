// `torch.ops.symm_mem.all_to_all_vdev` and its two-dimensional forms. Splits count rows, and stay
// on the device. Rows cross in one `all_to_all_uneven`, packed by rank; a form that has them by
// expert on one side reorders them there.

#include <optional>
#include <string>

#include <ATen/core/Tensor.h>
#include <ATen/ops/arange.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/searchsorted.h>
#include <ATen/ops/where.h>
#include <c10/util/accumulate.h>

#include "convert.hpp"
#include "symmetric/kernel.hpp"
#include "symmetric/ordered_group.hpp"

namespace symmem::pytorch::symmetric {
namespace {

/// Where each piece begins, if they lie back to back along the last dimension.
Tensor packed_offsets(const Tensor& splits) { return splits.cumsum(-1).sub_(splits); }

/// Whether every piece lies within `rows`, as one element on the device.
Tensor pieces_fit(const Tensor& splits, const Tensor& offsets, std::int64_t rows) {
  const Tensor inside = offsets.ge(0).logical_and_(splits.le(offsets.neg().add_(rows)));
  return splits.eq(0).logical_or_(splits.gt(0).logical_and_(inside)).all();
}

/// Copies pieces of rows, and leaves the rest of `destination` alone. `to` ascends from 0. After a
/// fault the splits may be anything, so every index is clamped.
void copy_pieces(Tensor destination, const Tensor& source, const Tensor& splits, const Tensor& to,
                 const Tensor& from) {
  if (destination.numel() == 0 || source.numel() == 0) return;
  const Tensor rows = at::arange(destination.size(0), to.options());
  const Tensor piece = at::searchsorted(to.flatten(), rows, /*out_int32=*/false, /*right=*/true)
                           .sub_(1)
                           .clamp_min_(0);
  const Tensor within = rows.sub(to.take(piece));
  const Tensor origin = from.take(piece).add_(within).clamp_(0, source.size(0) - 1);
  at::where_out(destination, within.lt(splits.take(piece)).unsqueeze(1),
                source.index_select(0, origin), destination);
}

/// One call's operands, and its two exchanges.
class Shuffle {
 public:
  Shuffle(Group& group, StreamView stream, const Tensor& data, const Tensor& out,
          const Tensor& out_splits_offsets, std::int64_t pieces)
      : group_(group), stream_(stream), report_(out_splits_offsets) {
    require(data.dim() >= 1 && out.dim() >= 1, "input and out must have a dimension");
    require(
        data.scalar_type() == out.scalar_type() && data.sizes().slice(1) == out.sizes().slice(1),
        "input and out must have rows of one type and shape");
    require(pieces > 0 && pieces % group.size() == 0, "the ", pieces,
            " splits are not a positive multiple of the ", group.size(), " ranks");
    require_same_device(data, out);
    require_splits(data, out_splits_offsets, {2, pieces}, "out_splits_offsets");
    input = as_matrix(data, "input");
    output = as_matrix(out, "out");
    for (const Tensor* written : {&out, &out_splits_offsets}) {
      if (!written->is_inference()) written->unsafeGetTensorImpl()->bump_version();
    }
  }

  static void require_splits(const Tensor& data, const Tensor& splits, c10::IntArrayRef sizes,
                             const char* name) {
    require_same_device(data, splits);
    require_sizes(splits, sizes, name);
    require(splits.scalar_type() == c10::kLong, name, " must be int64, not ", splits.scalar_type());
  }

  /// Both are ranks x experts. The tag makes ranks agree on the size of a row.
  [[nodiscard]] Tensor exchange_splits(const Tensor& sent) const {
    const Tensor received = at::empty(sent.sizes(), sent.options());
    group_.all_to_all(to_span(sent.contiguous()), to_span(received),
                      {.stream = stream_, .tag = static_cast<std::uint32_t>(row_bytes())});
    return received;
  }

  /// Unless `valid`, a count of -1 fails the group, which a GPU can do with no word from the host.
  void exchange_rows(const Tensor& source, const Tensor& destination, const Tensor& sent,
                     const Tensor& valid) const {
    const Tensor counts = sent.sum(1).mul_(row_bytes()).masked_fill_(valid.logical_not(), -1);
    const Tensor received = at::empty(counts.sizes(), counts.options());
    group_.all_to_all_uneven(to_bytes(source), to_bytes(destination),
                             DeviceCounts{to_span(counts), to_span(received)}, {.stream = stream_});
  }

  void report(const Tensor& splits, const Tensor& offsets) const {
    report_[0].copy_(splits.flatten());
    report_[1].copy_(offsets.flatten());
  }

  Tensor input, output;  // Rows x elements.

 private:
  /// PyTorch's indexing lacks kernels for some narrow types.
  static Tensor as_matrix(const Tensor& tensor, const char* name) {
    require(tensor.is_contiguous(), name, " must be contiguous");
    const Tensor matrix =
        tensor.view({tensor.size(0), c10::multiply_integers(tensor.sizes().slice(1))});
    return matrix.element_size() == 1 ? matrix.view(c10::kByte) : matrix;
  }

  [[nodiscard]] std::int64_t row_bytes() const { return input.size(1) * input.element_size(); }

  Group& group_;
  StreamView stream_;
  Tensor report_;
};

void all_to_all_vdev(const Tensor& input, const Tensor& out, const Tensor& in_splits,
                     const Tensor& out_splits_offsets, const std::string& group_name) {
  OrderedGroup::of(group_name, input.device())->collective([&](Group& group, StreamView stream) {
    Shuffle::require_splits(input, in_splits, group.size(), "in_splits");
    const Shuffle shuffle(group, stream, input, out, out_splits_offsets, group.size());
    const Tensor sent = in_splits.unsqueeze(1);
    const Tensor received = shuffle.exchange_splits(sent).flatten();
    shuffle.exchange_rows(shuffle.input, shuffle.output, sent, sent.le(input.size(0)).all());
    shuffle.report(received, packed_offsets(received));
  });
}

/// From rank-major order to expert-major. As in PyTorch, an expert with no rows still gets room.
void all_to_all_vdev_2d(const Tensor& input, const Tensor& out, const Tensor& in_splits,
                        const Tensor& out_splits_offsets, const std::string& group_name,
                        std::optional<std::int64_t> major_align) {
  OrderedGroup::of(group_name, input.device())->collective([&](Group& group, StreamView stream) {
    const std::int64_t alignment = major_align.value_or(1);
    require(alignment > 0, "major_align must be positive, not ", alignment);
    Shuffle::require_splits(input, in_splits, in_splits.numel(), "in_splits");
    const Shuffle shuffle(group, stream, input, out, out_splits_offsets, in_splits.numel());
    const Tensor sent = in_splits.reshape({group.size(), -1});
    const Tensor received = shuffle.exchange_splits(sent);

    const Tensor splits = received.t();
    const Tensor room =
        splits.sum(1).clamp_min_(1).add_(alignment - 1).div_(alignment, "floor").mul_(alignment);
    const Tensor offsets = packed_offsets(splits).add_(packed_offsets(room).unsqueeze(1));
    const Tensor valid = pieces_fit(in_splits, packed_offsets(in_splits), input.size(0))
                             .logical_and_(pieces_fit(splits, offsets, out.size(0)));
    const Tensor by_rank = at::empty(shuffle.output.sizes(), shuffle.output.options());
    shuffle.exchange_rows(shuffle.input, by_rank, sent, valid);
    const Tensor arrivals = packed_offsets(received.flatten()).view(received.sizes());
    copy_pieces(shuffle.output, by_rank, splits, offsets, arrivals.t());
    shuffle.report(splits, offsets);
  });
}

/// The reverse: from expert-major order with any offsets to rank-major.
void all_to_all_vdev_2d_offset(const Tensor& input, const Tensor& out,
                               const Tensor& in_splits_offsets, const Tensor& out_splits_offsets,
                               const std::string& group_name) {
  OrderedGroup::of(group_name, input.device())->collective([&](Group& group, StreamView stream) {
    const std::int64_t pieces = in_splits_offsets.numel() / 2;
    Shuffle::require_splits(input, in_splits_offsets, {2, pieces}, "in_splits_offsets");
    const Shuffle shuffle(group, stream, input, out, out_splits_offsets, pieces);
    const Tensor sent = in_splits_offsets[0].reshape({-1, group.size()}).t();
    const Tensor origins = in_splits_offsets[1].reshape({-1, group.size()}).t();
    const Tensor received = shuffle.exchange_splits(sent).flatten();

    const Tensor by_rank = at::empty(shuffle.input.sizes(), shuffle.input.options());
    copy_pieces(by_rank, shuffle.input, sent, packed_offsets(sent.flatten()), origins);
    shuffle.exchange_rows(by_rank, shuffle.output, sent, pieces_fit(sent, origins, input.size(0)));
    shuffle.report(received, packed_offsets(received));
  });
}

}  // namespace

void add_uneven_kernels(const Kernels& kernels) {
  kernels.add<all_to_all_vdev>("all_to_all_vdev");
  kernels.add<all_to_all_vdev_2d>("all_to_all_vdev_2d");
  kernels.add<all_to_all_vdev_2d_offset>("all_to_all_vdev_2d_offset");
}

}  // namespace symmem::pytorch::symmetric
