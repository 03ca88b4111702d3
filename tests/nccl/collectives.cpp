// The results of the collectives.
#include <array>
#include <utility>

#include "nccl/client.hpp"
#include "workload/random.hpp"

namespace symmem::test {
namespace {

struct Type {
  ncclDataType_t theirs;
  DataType ours;
};

constexpr Type kTypes[] = {{ncclInt8, DataType::int8},
                           {ncclUint8, DataType::uint8},
                           {ncclInt32, DataType::int32},
                           {ncclUint32, DataType::uint32},
                           {ncclInt64, DataType::int64},
                           {ncclUint64, DataType::uint64},
                           {ncclFloat16, DataType::float16},
                           {ncclFloat32, DataType::float32},
                           {ncclFloat64, DataType::float64},
                           {ncclBfloat16, DataType::bfloat16},
                           {ncclFloat8e4m3, DataType::float8_e4m3},
                           {ncclFloat8e5m2, DataType::float8_e5m2}};

constexpr std::pair<ncclRedOp_t, ReduceOp> kOps[] = {{ncclSum, ReduceOp::sum},
                                                     {ncclProd, ReduceOp::prod},
                                                     {ncclMax, ReduceOp::max},
                                                     {ncclMin, ReduceOp::min},
                                                     {ncclAvg, ReduceOp::avg}};

enum class Reducer { all_reduce, reduce, reduce_scatter };
constexpr Reducer kReducers[] = {Reducer::all_reduce, Reducer::reduce, Reducer::reduce_scatter};

struct Trial {
  Reducer reducer;
  Type type;
  ncclRedOp_t op;
  std::size_t count;
  bool in_place;
  std::size_t offset = 0;  // In elements.
  int root = 0;
  void* memory = nullptr;  // For the input.
};

void try_reduction(Rank& rank, const Trial& trial, const Tape& result) {
  auto& client = rank.fixture<Client>();
  const auto& [reducer, type, op, count, in_place, offset, root, memory] = trial;
  const bool scatters = reducer == Reducer::reduce_scatter;
  const std::size_t total = scatters ? count * rank.size() : count;
  const std::size_t first = scatters ? count * rank.index() : 0;
  const bool receives = reducer != Reducer::reduce || rank.index() == root;

  Array input(rank, type.ours, offset + total, memory);
  Array apart(rank, type.ours, in_place ? 0 : offset + count);
  input.write(client.data.input(type.ours, rank.index()), total, offset);
  Array& output = in_place ? input : apart;
  const std::size_t place = offset + (in_place ? first : 0);
  const void* from = input.at(offset);
  void* to = receives || in_place ? output.at(place) : nullptr;

  if (scatters) {
    ok(ncclReduceScatter(from, to, count, type.theirs, op, client.comm, client.stream));
  } else if (reducer == Reducer::reduce) {
    ok(ncclReduce(from, to, count, type.theirs, op, root, client.comm, client.stream));
  } else {
    ok(ncclAllReduce(from, to, count, type.theirs, op, client.comm, client.stream));
  }
  client.finish();
  if (receives) output.expect(result, count, place, first);
  input.check();
  apart.check();
}

Trial random_trial(const Rank& rank, Random& random, Reducer reducer, Type type, ncclRedOp_t op) {
  return {reducer,
          type,
          op,
          100 + random.size(3000),
          random.one_in(2),
          random.below(std::size_t{2}),
          random.below(rank.size())};
}

/// Different on each rank, and inexact in every floating-point type.
Bits factor_of(DataType type, int rank) {
  const Bits mask = ~Bits{0} >> (64 - 8 * size_of(type));
  return is_float(type) ? encode(type, 0.7 - 0.9 * rank) : Random(1, rank).next() & mask;
}

/// Each rank's input times its factor.
Data products(const Rank& rank) {
  const auto product = [values = varied_values(suite_seed())](DataType type, int of, auto index) {
    return fold(type, ReduceOp::prod, std::array{values(type, of, index), factor_of(type, of)});
  };
  return {rank.size(), product};
}

}  // namespace

RANK_TEST(Collectives, ReduceEveryTypeInEveryWay) {
  Data& data = rank.fixture<Client>().data;
  Random random(suite_seed());
  for (const Type type : kTypes) {
    for (const auto& [theirs, ours] : kOps) {
      for (const Reducer reducer : kReducers) {
        try_reduction(rank, random_trial(rank, random, reducer, type, theirs),
                      data.reduced(type.ours, ours));
      }
    }
  }
}

RANK_TEST(Collectives, PreMultiplyEveryType) {
  ncclComm_t comm = rank.fixture<Client>().comm;
  Data scaled = products(rank);
  Random random(suite_seed());
  for (const Type type : kTypes) {
    for (const ncclScalarResidence_t residence : {ncclScalarHostImmediate, ncclScalarDevice}) {
      Bits factor = factor_of(type.ours, rank.index());
      Array scalar(rank, type.ours, 1);
      ncclRedOp_t op = ncclSum;
      void* address = residence == ncclScalarDevice ? scalar.at() : static_cast<void*>(&factor);
      ok(ncclRedOpCreatePreMulSum(&op, address, type.theirs, residence, comm));

      // One must have been read by now, and the other not yet.
      scalar.write(Tape(type.ours, 1, [&](auto) { return factor; }), 1);
      factor = 0;
      for (const Reducer reducer : kReducers) {
        try_reduction(rank, random_trial(rank, random, reducer, type, op),
                      scaled.reduced(type.ours, ReduceOp::sum));
      }
      ok(ncclRedOpDestroy(op, comm));
    }
  }
}

RANK_TEST(Large, PreMultipliesInPieces) {
  constexpr Type kType{ncclUint64, DataType::uint64};
  ncclComm_t comm = rank.fixture<Client>().comm;
  Data scaled = products(rank);
  Bits factor = factor_of(kType.ours, rank.index());
  ncclRedOp_t op = ncclSum;
  ok(ncclRedOpCreatePreMulSum(&op, &factor, kType.theirs, ncclScalarHostImmediate, comm));
  const Tape& sums = scaled.reduced(kType.ours, ReduceOp::sum);
  try_reduction(rank, {Reducer::reduce, kType, op, kLargeBytes / 8, false}, sums);
  try_reduction(rank, {Reducer::reduce_scatter, kType, op, kLargeBytes / 8 / rank.size(), true},
                sums);
  ok(ncclRedOpDestroy(op, comm));
}

RANK_TEST(Collectives, WorkOnWindowsAndRegisteredBuffers) {
  constexpr std::size_t kBytes = std::size_t{2} << 20;
  constexpr Type kType{ncclFloat, DataType::float32};
  auto& client = rank.fixture<Client>();
  void* memory = nullptr;
  const auto reduce_there = [&] {
    for (const Reducer reducer : kReducers) {
      const std::size_t count = kBytes / 8 / rank.size();
      try_reduction(rank, {reducer, kType, ncclSum, count, true, 4, 0, memory},
                    client.data.reduced(kType.ours, ReduceOp::sum));
    }
  };
  ok(ncclMemAlloc(&memory, kBytes));

  void* handle = nullptr;
  ok(ncclCommRegister(client.comm, memory, kBytes, &handle));
  reduce_there();
  ok(ncclCommDeregister(client.comm, handle));
  gives(ncclCommDeregister(client.comm, handle), ncclInvalidArgument, "handle is not one");

  ncclWindow_t window = nullptr;
  ok(ncclCommWindowRegister(client.comm, memory, kBytes, &window, NCCL_WIN_COLL_SYMMETRIC));
  reduce_there();
  if (rank.index() == 0) ok(ncclCommWindowDeregister(client.comm, window));
  reduce_there();
  if (rank.index() != 0) ok(ncclCommWindowDeregister(client.comm, window));
  gives(ncclCommWindowDeregister(client.comm, window), ncclInvalidArgument, "window is not one");

  ok(ncclMemFree(memory));
}

RANK_TEST(Collectives, MoveData) {
  auto& [comm, owner, stream, data] = rank.fixture<Client>();
  const int me = rank.index();
  Random random(suite_seed());
  for (const auto& [theirs, type] : kTypes) {
    const std::size_t count = 1 + random.size(5000);
    const std::size_t total = count * rank.size();
    const int root = random.below(rank.size());
    const auto on_root = [&](const Array& array) { return me == root ? array.at() : nullptr; };
    Array input(rank, type, total);
    Array copied(rank, type, count);
    Array shared(rank, type, count);
    Array scattered(rank, type, count);
    Array gathered(rank, type, total);
    Array all(rank, type, total);
    Array all_in_place(rank, type, total);
    Array exchanged(rank, type, total);
    input.write(data.input(type, me), total);
    shared.write(data.input(type, me), count);
    all_in_place.write(data.input(type, me), count, me * count);

    ok(ncclGroupStart());
    ok(ncclBroadcast(on_root(input), copied.at(), count, theirs, root, comm, stream));
    ok(ncclBcast(shared.at(), count, theirs, root, comm, stream));
    ok(ncclScatter(on_root(input), scattered.at(), count, theirs, root, comm, stream));
    ok(ncclGather(input.at(), on_root(gathered), count, theirs, root, comm, stream));
    ok(ncclAllGather(input.at(), all.at(), count, theirs, comm, stream));
    ok(ncclAllGather(all_in_place.at(me * count), all_in_place.at(), count, theirs, comm, stream));
    ok(ncclAlltoAll(input.at(), exchanged.at(), count, theirs, comm, stream));
    ok(ncclGroupEnd());
    rank.fixture<Client>().finish();

    copied.expect(data.input(type, root), count);
    shared.expect(data.input(type, root), count);
    scattered.expect(data.input(type, root), count, 0, me * count);
    for (int peer = 0; peer < rank.size(); ++peer) {
      const Tape& given = data.input(type, peer);
      if (me == root) gathered.expect(given, count, peer * count);
      all.expect(given, count, peer * count);
      all_in_place.expect(given, count, peer * count);
      exchanged.expect(given, count, peer * count, me * count);
    }
    for (const Array* array :
         {&input, &copied, &shared, &scattered, &gathered, &all, &all_in_place, &exchanged}) {
      array->check();
    }
  }
}

RANK_TEST(Collectives, EmptyOnesNeedNoMemory) {
  auto& client = rank.fixture<Client>();
  auto& [comm, owner, stream, data] = client;
  float scalar = 2;
  ncclRedOp_t scaled = ncclSum;
  ok(ncclRedOpCreatePreMulSum(&scaled, &scalar, ncclFloat, ncclScalarHostImmediate, comm));
  for (const ncclRedOp_t op : {ncclSum, scaled}) {
    ok(ncclAllReduce(nullptr, nullptr, 0, ncclFloat, op, comm, stream));
    ok(ncclReduce(nullptr, nullptr, 0, ncclFloat, op, 1, comm, stream));
    ok(ncclReduceScatter(nullptr, nullptr, 0, ncclFloat, op, comm, stream));
  }
  ok(ncclRedOpDestroy(scaled, comm));
  ok(ncclAllGather(nullptr, nullptr, 0, ncclFloat, comm, stream));
  ok(ncclAlltoAll(nullptr, nullptr, 0, ncclFloat, comm, stream));
  ok(ncclBcast(nullptr, 0, ncclFloat, 1, comm, stream));
  ok(ncclGather(nullptr, nullptr, 0, ncclFloat, 1, comm, stream));
  ok(ncclScatter(nullptr, nullptr, 0, ncclFloat, 1, comm, stream));
  client.finish();
  expect_sums(rank, client.comm, ranks_of(rank));
}

}  // namespace symmem::test
