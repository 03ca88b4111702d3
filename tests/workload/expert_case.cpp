#include "workload/expert_case.hpp"

#include <algorithm>
#include <map>
#include <numeric>
#include <utility>

#include <symmem/arithmetic.hpp>
#include "base/concat.hpp"

namespace symmem::test {
namespace {

std::vector<std::int64_t> draw_ids(const ExpertCase& batch, const RouterOptions& options, int rank,
                                   std::size_t tokens) {
  const int favourite = Random(batch.seed, batch.draw).below(options.experts);
  Random random(batch.seed, batch.draw, rank);
  std::vector<std::int64_t> deck(options.experts);
  std::iota(deck.begin(), deck.end(), 0);

  const auto choose = [&](int choice) -> std::int64_t {
    const int left = options.experts - choice;
    switch (batch.routing) {
      case Routing::distinct:
        if (left <= 0) return -1;
        std::swap(deck[choice], deck[choice + random.below(left)]);
        return deck[choice];
      case Routing::ragged: return random.one_in(4) ? -1 : random.below(options.experts);
      case Routing::one_expert: return choice == 0 ? favourite : -1;
      case Routing::same_experts: return left > 0 ? (favourite + choice) % options.experts : -1;
      case Routing::all_repeats: return favourite;
      case Routing::nowhere: break;
    }
    return -1;
  };
  std::vector<std::int64_t> ids(tokens * options.top_k);
  for (std::size_t index = 0; index < ids.size(); ++index) {
    ids[index] = choose(static_cast<int>(index % options.top_k));
  }
  return ids;
}

std::size_t draw_tokens(const ExpertCase& batch, int rank) {
  Random random(batch.seed, 't', rank);
  if (!batch.uneven || random.one_in(4)) return batch.tokens;
  return random.one_in(3) ? 0 : random.below(batch.tokens + 1);
}

template <class Types>
DataType pick_within(Random& random, const Types& types, std::size_t most_bytes) {
  while (true) {
    if (const DataType type = random.pick(types); size_of(type) <= most_bytes) return type;
  }
}

}  // namespace

std::string to_string(const ExpertCase& batch) {
  const auto flag = [](bool set, const char* name) { return set ? concat(", ", name) : ""; };
  return concat("routing ", static_cast<int>(batch.routing), " of ", batch.uneven ? "up to " : "",
                batch.tokens, " x ", batch.length, " x ", batch.type, " to ", batch.quantization,
                " with ", batch.scale_length, " x ", batch.scale_type, ", summed as ",
                batch.sum_type, flag(batch.weights, "weights"), flag(batch.values, "values"),
                flag(batch.wild, "wild"), flag(batch.chained, "chained"),
                flag(batch.resolves_first, "resolved first"), flag(batch.halves, "in halves"),
                flag(batch.tight, "tight"), flag(batch.misaligned, "misaligned"), ", storage ",
                static_cast<int>(batch.storage), ", placement ", static_cast<int>(batch.placement),
                ", kernels '", batch.dispatch_kernel, "' and '", batch.combine_kernel, "', seed ",
                batch.seed, ", draw ", batch.draw);
}

std::string to_string(const RouterOptions& options) {
  return concat(options.layout, ", top ", options.top_k, " of ", options.experts, ", ",
                options.local_experts, " local, ", options.max_tokens, " x ", options.hidden, " x ",
                options.type, " + ", options.scale_bytes, ", aligned to ", options.alignment);
}

RouterOptions random_router(Random& random, int ranks) {
  RouterOptions options{.experts = 1 + static_cast<int>(random.size(64)),
                        .top_k = 1 + static_cast<int>(random.size(random.one_in(4) ? 31 : 9)),
                        .hidden = 1 + random.size(700),
                        .max_tokens = 1 + random.size(40),
                        .type = random.pick(kNormTypes),
                        .layout = random.pick(kExpertLayouts),
                        .scale_bytes = random.one_in(2) ? 0 : random.size(64)};
  if (random.one_in(3)) options.hidden = round_up(options.hidden, 128);
  const std::size_t choices = static_cast<std::size_t>(options.top_k) * ranks;
  options.max_tokens =
      std::clamp<std::size_t>(400 * kKiB / (choices * options.hidden * 4), 1, options.max_tokens);
  if (options.layout == ExpertLayout::by_expert && random.one_in(2)) {
    options.alignment = random.pick(std::array<std::size_t, 4>{2, 3, 8, 16});
  }
  options.local_experts = (options.experts + ranks - 1) / ranks + random.below(4);
  return options;
}

ExpertMap random_map(Random& random, const RouterOptions& options, int ranks) {
  ExpertMap map(ranks);
  const auto place = [&](int expert, int rank) {
    std::vector<int>& held = map[rank];
    if (std::cmp_equal(held.size(), options.local_experts)) return false;
    held.insert(held.begin() + random.below(std::ssize(held) + 1), expert);
    return true;
  };
  const bool lopsided = random.one_in(2);
  for (int expert = 0; expert < options.experts; ++expert) {
    int rank = lopsided ? 0 : random.below(ranks);
    while (!place(expert, rank)) rank = (rank + 1) % ranks;
  }
  const int popular = 1 + random.below(options.experts);
  for (int replicas = random.below(3 * ranks); replicas > 0; --replicas) {
    const int expert = random.below(popular);
    place(expert, random.below(ranks));
  }
  return map;
}

ExpertCase random_batch(Random& random, const RouterOptions& options, const Group& group) {
  const std::size_t widest = size_of(options.type);
  ExpertCase batch{
      .routing = random.one_in(2) ? random.pick(kRoutings) : static_cast<Routing>(random.below(2)),
      .tokens = random.one_in(2) ? options.max_tokens : random.size(options.max_tokens),
      .uneven = random.one_in(2),
      .length = random.one_in(4) ? 1 + random.below(options.hidden) : options.hidden,
      .type = random.one_in(3) ? pick_within(random, kTypes, widest) : options.type,
      .sum_type = random.one_in(3) ? pick_within(random, kNormTypes, widest) : options.type,
      .weights = !random.one_in(4),
      .values = random.one_in(3),
      .wild = random.one_in(4),
      .chained = random.one_in(2),
      .resolves_first = random.one_in(4),
      .halves = random.one_in(3),
      .tight = random.one_in(3),
      .storage = static_cast<Storage>(random.below(3)),
      .placement = random.pick(kPlacements),
      .misaligned = random.one_in(3),
      .seed = random.next()};
  if (random.one_in(4)) {
    batch.type = random.pick(kNormTypes);
    batch.quantization = static_cast<Quantization>(1 + random.below(3));
  } else if (random.one_in(2)) {
    const std::size_t room =
        options.hidden * widest + options.scale_bytes - batch.length * size_of(batch.type);
    batch.scale_type = random.pick(kTypes);
    batch.scale_length = random.size(room / size_of(batch.scale_type));
  }
  if (random.one_in(2)) {
    batch.dispatch_kernel = random.pick(group.kernels("dispatch")).name;
    batch.combine_kernel = random.pick(group.kernels("combine")).name;
  }
  return batch;
}

ExpertCase full_batch(const RouterOptions& options, Routing routing) {
  return {.routing = routing,
          .tokens = options.max_tokens,
          .length = options.hidden,
          .type = options.type,
          .sum_type = options.type};
}

DenseRoute::DenseRoute(const ExpertCase& batch, const RouterOptions& options, const ExpertMap& map)
    : ranks_(map.size()) {
  const auto size = static_cast<int>(map.size());
  std::map<std::int64_t, std::vector<Target>> replicas{{-1, {Target{}}}};
  for (int rank = 0; rank < size; ++rank) {
    for (int local = 0; const int expert : map[rank]) replicas[expert].push_back({rank, local++});
  }
  for (int source = 0; source < size; ++source) {
    Rank& from = ranks_[source];
    from.tokens = draw_tokens(batch, source);
    from.ids = draw_ids(batch, options, source, from.tokens);
    for (std::size_t index = 0; index < from.ids.size(); ++index) {
      const std::vector<Target>& all = replicas.at(from.ids[index]);
      from.targets.push_back(all[(source + index / options.top_k) % all.size()]);
    }
  }
  for (int rank = 0; rank < size; ++rank) lay_out(rank, options);
}

void DenseRoute::lay_out(int rank, const RouterOptions& options) {
  const bool flat = options.layout == ExpertLayout::flat;
  std::vector<std::vector<Origin>> bins(flat ? ranks_.size() : options.local_experts);
  for (int source = 0; std::cmp_less(source, ranks_.size()); ++source) {
    for (std::size_t index = 0; const Target& target : ranks_[source].targets) {
      const Origin origin{source, index / options.top_k, index % options.top_k};
      if (target.rank == rank) bins[flat ? source : target.expert].push_back(origin);
      ++index;
    }
  }

  Rank& here = ranks_[rank];
  for (const std::vector<Origin>& bin : bins) {
    const std::size_t first = here.rows.size();
    for (const Origin& origin : bin) {
      const bool shares =
          flat && here.rows.size() > first && here.rows.back().token == origin.token;
      if (!shares) here.rows.push_back(origin);
      ranks_[origin.source].targets[origin.token * options.top_k + origin.choice].row =
          here.rows.size() - 1;
    }
    here.offsets.push_back(first);
    here.counts.push_back(here.rows.size() - first);
    here.rows.resize(round_up(here.rows.size(), options.alignment));
  }
  here.offsets.push_back(here.rows.size());
}

}  // namespace symmem::test
