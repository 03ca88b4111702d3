#pragma once

#include <array>
#include <atomic>
#include <bit>
#include <cstddef>
#include <cstdint>

#include "plan/signature.hpp"

namespace symmem::plan {

/// A signature that one thread stores while another loads it. It is only for reports, so the
/// accesses are relaxed, and a load may mix the words of two stores.
class SignatureCell {
 public:
  void store(const Signature& signature) noexcept {
    const auto words = std::bit_cast<Words>(signature);
    for (std::size_t i = 0; i < kWords; ++i) words_[i].store(words[i], std::memory_order_relaxed);
  }

  [[nodiscard]] Signature load() const noexcept {
    Words words;
    for (std::size_t i = 0; i < kWords; ++i) words[i] = words_[i].load(std::memory_order_relaxed);
    return std::bit_cast<Signature>(words);
  }

 private:
  static constexpr std::size_t kWords = sizeof(Signature) / sizeof(std::uint64_t);
  using Words = std::array<std::uint64_t, kWords>;

  std::array<std::atomic<std::uint64_t>, kWords> words_;
};

}  // namespace symmem::plan
