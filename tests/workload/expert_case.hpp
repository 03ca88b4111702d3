// Batches of tokens for a router, and where a dense reference puts them. It shares no code with the
// library.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include <symmem/symmem.hpp>

#include "workload/case.hpp"
#include "workload/random.hpp"

namespace symmem::test {

using ExpertMap = std::vector<std::vector<int>>;

enum class Routing {
  distinct,      ///< As a gate chooses: different experts, while there are any.
  ragged,        ///< With repeats, and choices of no expert.
  one_expert,    ///< The first choice of all tokens is the same, and they have no other.
  same_experts,  ///< All tokens have the same choices, which are neighbours.
  all_repeats,   ///< All choices of all tokens are the same, which needs more than `max_rows`.
  nowhere,
};

inline constexpr auto kRoutings = enumerators<Routing, up_to(Routing::nowhere)>();
inline constexpr std::array kExpertLayouts{ExpertLayout::by_expert, ExpertLayout::flat};

enum class Storage { pooled, own, copied };

/// A dispatch and a combine. It is the same on all ranks, and each can tell all that the others
/// pass.
struct ExpertCase {
  Routing routing = Routing::distinct;
  std::size_t tokens = 1;
  bool uneven = false;  ///< Ranks have up to `tokens`.
  std::size_t length = 1;
  DataType type = DataType::bfloat16;  ///< Of the dispatch.
  DataType sum_type = DataType::bfloat16;
  Quantization quantization = Quantization::none;
  std::size_t scale_length = 0;
  DataType scale_type = DataType::float32;
  bool weights = true;
  bool values = false;
  bool wild = false;     ///< Values include subnormals, infinities and NaNs.
  bool chained = false;  ///< The combine takes the dispatch's rows, if their type allows.
  bool resolves_first = false;
  bool halves = false;
  bool tight = false;  ///< There is room for exactly the rows that come.
  Storage storage = Storage::pooled;
  Placement placement = Placement::ordinary;
  bool misaligned = false;
  std::string_view dispatch_kernel = {};
  std::string_view combine_kernel = {};
  std::uint64_t seed = 0;
  std::uint64_t draw = 0;  ///< Changes the ids and the data. Unless `tight`, it moves no operand.
};

std::string to_string(const ExpertCase& batch);
std::string to_string(const RouterOptions& options);

/// Small, and of any shape.
RouterOptions random_router(Random& random, int ranks);

/// With replicas, uneven shares and ranks that hold nothing, as far as there is room.
ExpertMap random_map(Random& random, const RouterOptions& options, int ranks);

/// Every choice is random.
ExpertCase random_batch(Random& random, const RouterOptions& options, const Group& group);

/// Fills the router: the most tokens, of its own length and type.
ExpertCase full_batch(const RouterOptions& options, Routing routing = Routing::distinct);

/// Where every choice of every rank goes.
class DenseRoute {
 public:
  struct Target {
    int rank = -1;
    int expert = -1;  ///< A local one.
    std::size_t row = 0;
  };

  /// What a row is a copy of.
  struct Origin {
    int source = -1;  ///< For padding.
    std::size_t token = 0;
    std::size_t choice = 0;  ///< The first, in the flat layout.
  };

  struct Rank {
    std::size_t tokens = 0;
    std::vector<std::int64_t> ids;
    std::vector<Target> targets;  ///< One for each id.
    std::vector<Origin> rows;
    std::vector<std::size_t> counts;
    std::vector<std::size_t> offsets;
  };

  DenseRoute(const ExpertCase& batch, const RouterOptions& options, const ExpertMap& map);

  [[nodiscard]] const Rank& operator[](int rank) const { return ranks_[rank]; }

 private:
  void lay_out(int rank, const RouterOptions& options);

  std::vector<Rank> ranks_;
};

}  // namespace symmem::test
