// How an engine gets its collectives without naming any. A form is one collective's code and state
// for one kind of engine, and a recipe says how to make it.
#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include <symmem/arithmetic.hpp>
#include <symmem/handle.hpp>
#include <symmem/options.hpp>
#include <symmem/stream.hpp>

#include "plan/signature.hpp"

namespace symmem::backend {

/// Each folder of src/collectives derives its interface from this, with a `kKey`: one of its
/// operations, under which engines keep the form.
class Form {
 public:
  virtual ~Form() = default;

  /// A form that hides this gets so many zeroed bytes on every rank, which all ranks map.
  static std::size_t scratch_bytes(int /*ranks*/) { return 0; }

  /// Its part of `Engine::fast_forward`.
  virtual void fast_forward(std::uint64_t /*steps*/, StreamView /*stream*/) {}
};

template <class Engine>
struct Recipe {
  plan::Operation key;
  std::size_t (*scratch_bytes)(int ranks);
  std::unique_ptr<Form> (*make)(Engine& engine, PeerPointer<std::byte> scratch);

  /// The constructor of `F` takes the engine, and then the scratch if it asks for any.
  template <std::derived_from<Form> F>
  static constexpr Recipe of() noexcept {
    return {F::kKey, &F::scratch_bytes,
            [](Engine& engine,
               [[maybe_unused]] PeerPointer<std::byte> scratch) -> std::unique_ptr<Form> {
              if constexpr (std::constructible_from<F, Engine&>) {
                return std::make_unique<F>(engine);
              } else {
                return std::make_unique<F>(engine, scratch);
              }
            }};
  }
};

template <class Engine>
using Recipes = std::span<const Recipe<Engine>* const>;

/// Whether a group for `calls` has `operation`, which is a collective or moves messages.
constexpr bool serves(Calls calls, plan::Operation operation) {
  return calls != (plan::is_collective(operation) ? Calls::messages : Calls::collectives);
}

/// The forms that a group for `calls` has, and where their scratch lies behind the engine's own.
template <class Engine>
struct FormLayout {
  FormLayout(Recipes<Engine> recipes, Calls calls, int ranks, std::size_t engine_bytes)
      : bytes(engine_bytes) {
    constexpr std::size_t kAlignment = 4096;
    for (const Recipe<Engine>* recipe : recipes) {
      if (!serves(calls, recipe->key)) continue;
      const std::size_t scratch = recipe->scratch_bytes(ranks);
      if (scratch != 0) bytes = round_up(bytes, kAlignment);
      entries.push_back({recipe, bytes});
      bytes += scratch;
    }
  }

  struct Entry {
    const Recipe<Engine>* recipe;
    std::size_t offset;
  };

  std::vector<Entry> entries;
  std::size_t bytes;  // That each rank needs in all.
};

}  // namespace symmem::backend
