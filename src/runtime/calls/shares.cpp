#include "runtime/calls/shares.hpp"

#include <algorithm>
#include <functional>

#include "base/checked.hpp"
#include "base/fail.hpp"

namespace symmem::runtime {

Shares::Shares(CallBuilder& builder, const Region& whole, std::span<const std::size_t> counts,
               std::size_t rows)
    : whole_(whole), rows_(rows) {
  require(rows != 0 && whole.count % rows == 0, "the ", whole.count, " elements of ", whole.name,
          " do not make ", rows, " rows");
  if (rows != 1) builder.digest(rows);

  const std::size_t row_count = whole.count / rows;
  const auto ranks = static_cast<std::size_t>(builder.size);
  partition_ = plan::Partition::equal(row_count / ranks * size_of(whole.type), builder.size);
  if (counts.empty()) {
    require(row_count % ranks == 0, rows == 1 ? "" : "each row of ", whole.name, " has ", row_count,
            " elements, which do not divide among ", ranks, " ranks");
  } else {
    follow(builder, counts, row_count);
  }
}

void Shares::follow(CallBuilder& builder, std::span<const std::size_t> counts,
                    std::size_t row_count) {
  require(std::ssize(counts) == builder.size, "counts has ", counts.size(), " entries for ",
          builder.size, " ranks");
  std::size_t sum = 0;
  bounds_[0] = 0;
  for (std::size_t rank = 0; rank < counts.size(); ++rank) {
    sum = checked_sum(sum, counts[rank], "the sum of counts");
    bounds_[rank + 1] = sum * size_of(whole_.type);
  }
  require(sum == row_count, "counts add up to ", sum, ", but ", rows_ == 1 ? "" : "each row of ",
          whole_.name, " has ", row_count, " elements");

  // Equal counts are the same call as no counts.
  if (std::ranges::adjacent_find(counts, std::not_equal_to{}) == counts.end()) return;
  for (const std::size_t count : counts) builder.digest(count);
  partition_ = plan::Partition::uneven(bounds_.data(), builder.size);
}

void Shares::require_part(const Region& part, int rank) const {
  require_same_type(part, whole_);
  require_count(part, partition_[rank].bytes / size_of(part.type) * rows_);
  if (rows_ == 1) {
    in_place(part, whole_, partition_[rank]);
  } else {
    require_disjoint(part, whole_);
  }
}

}  // namespace symmem::runtime
