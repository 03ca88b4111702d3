#pragma once

#include <cuda_runtime_api.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <cstddef>
#include <vector>

#include "harness/rank.hpp"
#include "workload/cuda.hpp"
#include "workload/data.hpp"

namespace symmem::test {

/// A poisoned buffer, with an image of what it must hold.
class Sheet {
 public:
  /// Collective.
  Sheet(Rank& rank, Group& group, std::size_t bytes)
      : rank_(rank), group_(group), buffer_(group.allocate(bytes)), image_(bytes) {
    rank.device().select();
    poison();
  }

  [[nodiscard]] const BufferHandle& handle() const { return buffer_.handle(); }
  [[nodiscard]] std::byte* data(std::size_t offset = 0) const {
    return buffer_.local().data() + offset;
  }
  [[nodiscard]] std::byte* image(std::size_t offset = 0) { return image_.data() + offset; }

  void poison() { std::ranges::fill(image_, std::byte{0xA5}); }

  /// Collective. Makes the buffer equal to the image.
  void upload() {
    rank_.device().copy(data(), image(), image_.size(), rank_.stream());
    rank_.stream().synchronize();
    rank_.meet();
  }

  /// Collective. What the buffer holds once all ranks' work is done.
  [[nodiscard]] std::vector<std::byte> download() {
    check_cuda(cudaGetLastError());
    group_.synchronize(rank_.stream());
    rank_.meet();
    std::vector<std::byte> found(image_.size());
    rank_.device().copy(found.data(), data(), found.size(), rank_.stream());
    rank_.stream().synchronize();
    return found;
  }

  /// Collective. Compares every byte of that.
  [[nodiscard]] testing::AssertionResult matches() {
    const std::vector<std::byte> found = download();
    const auto wrong = std::ranges::mismatch(found, image_).in1;
    if (wrong == found.end()) return testing::AssertionSuccess();
    return testing::AssertionFailure() << "byte " << wrong - found.begin() << " is wrong";
  }

 private:
  Rank& rank_;
  Group& group_;
  Buffer buffer_;
  std::vector<std::byte> image_;
};

}  // namespace symmem::test
