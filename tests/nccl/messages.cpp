// Send and receive, and the order of calls on streams and in graphs.
#include <cstdint>
#include <functional>

#include "nccl/client.hpp"

namespace symmem::test {
namespace {

constexpr DataType kWord = DataType::uint32;

/// An all-to-all as programs write it, with each part in `pieces` messages.
void exchange_parts(Rank& rank, const Array& input, const Array& output, std::size_t count,
                    std::size_t pieces = 1) {
  auto& client = rank.fixture<Client>();
  const std::size_t piece = count / pieces;
  ok(ncclGroupStart());
  for (int peer = 0; peer < rank.size(); ++peer) {
    for (std::size_t index = peer * count; index < (peer + 1) * count; index += piece) {
      ok(ncclSend(input.at(index), piece, ncclUint32, peer, client.comm, client.stream));
      ok(ncclRecv(output.at(index), piece, ncclUint32, peer, client.comm, client.stream));
    }
  }
  ok(ncclGroupEnd());
}

void expect_parts(Rank& rank, Array& output, std::size_t count, Site site = Site::current()) {
  auto& client = rank.fixture<Client>();
  client.finish(site);
  for (int peer = 0; peer < rank.size(); ++peer) {
    output.expect(client.data.input(kWord, peer), count, peer * count, rank.index() * count);
  }
  output.check(site);
}

Array own_words(Rank& rank, std::size_t count) {
  Array array(rank, kWord, count);
  array.write(rank.fixture<Client>().data.input(kWord, rank.index()), count);
  return array;
}

int neighbour(const Rank& rank, int step) {
  return (rank.index() + rank.size() + step) % rank.size();
}

/// Two sums on two streams, of which the later reads what the earlier, held up, has written.
void expect_chained_sums(Rank& rank, bool captured, const std::function<void()>& between = [] {}) {
  constexpr std::size_t kCount = 500;
  auto& [comm, owner, stream, data] = rank.fixture<Client>();
  const auto side = streams::create();
  const Array input = own_words(rank, kCount);
  const Array middle(rank, kWord, kCount);
  Array output(rank, kWord, kCount);
  const auto calls = [&] {
    streams::follow(side.get(), stream);
    streams::delay(side.get());
    ok(ncclAllReduce(input.at(), middle.at(), kCount, ncclUint32, ncclSum, comm, side.get()));
    between();
    ok(ncclAllReduce(middle.at(), output.at(), kCount, ncclUint32, ncclMax, comm, stream));
    streams::follow(stream, side.get());
  };
  const std::function<void()> run = captured ? streams::capture(stream, calls) : calls;
  run();
  rank.fixture<Client>().finish();
  output.expect(data.reduced(kWord, ReduceOp::sum), kCount);
  output.check();
}

}  // namespace

RANK_TEST(Messages, OfAGroupProgressTogether) {
  constexpr std::size_t kCount = 400'003;  // More than a ring holds.
  const Array input = own_words(rank, kCount * rank.size());
  Array output(rank, kWord, kCount * rank.size());
  exchange_parts(rank, input, output, kCount);
  expect_parts(rank, output, kCount);
  input.check();
}

RANK_TEST(Messages, NeedNoGroupIfOrdered) {
  auto& [comm, owner, stream, data] = rank.fixture<Client>();
  Array relay = own_words(rank, 77);
  if (rank.index() != 0) {
    ok(ncclRecv(nullptr, 0, ncclInt, rank.index() - 1, comm, stream));
    ok(ncclRecv(relay.at(), 77, ncclInt, rank.index() - 1, comm, stream));
  }
  if (rank.index() != rank.size() - 1) {
    ok(ncclSend(nullptr, 0, ncclInt, rank.index() + 1, comm, stream));
    ok(ncclSend(relay.at(), 77, ncclInt, rank.index() + 1, comm, stream));
  }
  rank.fixture<Client>().finish();
  relay.expect(data.input(kWord, 0), 77);
  relay.check();
}

RANK_TEST(Messages, MayBeMoreThanOneBatchHolds) {
  constexpr std::size_t kCount = 3 * 701;
  const Array input = own_words(rank, kCount * rank.size());
  Array output(rank, kWord, kCount * rank.size());
  exchange_parts(rank, input, output, kCount, 701);
  expect_parts(rank, output, kCount);
}

RANK_TEST(Messages, MayReplaceWhatIsSent) {
  constexpr std::size_t kCount = 200'001;
  Array both = own_words(rank, kCount * rank.size());
  exchange_parts(rank, both, both, kCount);
  expect_parts(rank, both, kCount);
}

RANK_TEST(Messages, OfALaterRoundAreSentAsTheyWereBeforeTheFirst) {
  constexpr std::size_t kPiece = 5;
  auto& [comm, owner, stream, data] = rank.fixture<Client>();
  for (const std::size_t pieces : {3, 700}) {
    for (const int step : {0, 1}) {  // To itself, and round the ring.
      Array both = own_words(rank, pieces * kPiece);
      ok(ncclGroupStart());
      for (std::size_t index = 0; index < pieces; ++index) {
        const std::size_t from = index * kPiece;
        const std::size_t to = (pieces - 1 - index) * kPiece;
        ok(ncclRecv(both.at(to), kPiece, ncclUint32, neighbour(rank, -step), comm, stream));
        ok(ncclSend(both.at(from), kPiece, ncclUint32, neighbour(rank, step), comm, stream));
        both.expect(data.input(kWord, neighbour(rank, -step)), kPiece, to, from);
      }
      ok(ncclGroupEnd());
      rank.fixture<Client>().finish();
      both.check();
    }
  }
}

RANK_TEST(Large, MessagesMayReplaceWhatIsSent) {
  auto& client = rank.fixture<Client>();
  const std::size_t count = kLargeBytes / 4 / (rank.size() - 1) + 1;
  Array both = own_words(rank, count * rank.size());
  const auto replay =
      streams::capture(client.stream, [&] { exchange_parts(rank, both, both, count); });
  exchange_parts(rank, both, both, count);  // Twice is no change, so do it three times.
  replay();
  replay();
  expect_parts(rank, both, count);
}

RANK_TEST(Messages, ThatCannotCompleteAreRefused) {
  auto& [comm, owner, stream, data] = rank.fixture<Client>();
  const Array array = own_words(rank, 16);
  gives(ncclSend(array.at(), 4, ncclInt, rank.index(), comm, stream), ncclInvalidUsage, "itself");

  ok(ncclGroupStart());
  ok(ncclSend(array.at(), 4, ncclInt, rank.index(), comm, stream));
  ok(ncclRecv(array.at(8), 5, ncclInt, rank.index(), comm, stream));
  gives(ncclGroupEnd(), ncclInvalidUsage, "same size");

  ok(ncclGroupStart());
  ok(ncclSend(array.at(), 4, ncclInt, rank.index(), comm, stream));
  ok(ncclRecv(array.at(), 4, ncclFloat, rank.index(), comm, stream));
  gives(ncclGroupEnd(), ncclInvalidUsage, "same size and type");

  ok(ncclGroupStart());
  ok(ncclRecv(array.at(3), 4, ncclInt, neighbour(rank, 1), comm, stream));
  ok(ncclRecv(array.at(), 4, ncclInt, neighbour(rank, 1), comm, stream));
  gives(ncclGroupEnd(), ncclInvalidArgument, "two receives");
  expect_sums(rank, comm, ranks_of(rank));
  array.check();
}

RANK_TEST(Order, HoldsAcrossStreams) { expect_chained_sums(rank, /*captured=*/false); }
RANK_TEST(Order, HoldsAcrossTheStreamsOfACapture) { expect_chained_sums(rank, /*captured=*/true); }

RANK_TEST(Order, HoldsInACaptureThatAnotherInterrupts) {
  ncclComm_t comm = rank.fixture<Client>().comm;
  const auto other = streams::create();
  const Array words = own_words(rank, 4);
  std::function<void()> second;
  expect_chained_sums(rank, /*captured=*/true, [&] {
    second = streams::capture(other.get(), [&] {
      ok(ncclAllReduce(words.at(), words.at(), 4, ncclUint32, ncclSum, comm, other.get()));
    });
  });
}

RANK_TEST(Order, MessagesOfAGroupJoinTheirStreams) {
  constexpr std::size_t kCount = 900;
  auto& [comm, owner, stream, data] = rank.fixture<Client>();
  const auto side = streams::create();
  const Array input = own_words(rank, kCount);
  const Array sent(rank, kWord, kCount);
  const Array received(rank, kWord, kCount);
  Array output(rank, kWord, kCount);

  // The transfer runs on the first stream, and the second has work on both sides of it.
  if (rank.index() == 0) streams::delay(side.get());
  streams::copy(sent.at(), input.at(), 4 * kCount, side.get());
  ok(ncclGroupStart());
  ok(ncclRecv(received.at(), kCount, ncclInt, neighbour(rank, -1), comm, stream));
  ok(ncclSend(sent.at(), kCount, ncclInt, neighbour(rank, 1), comm, side.get()));
  ok(ncclGroupEnd());
  streams::copy(output.at(), received.at(), 4 * kCount, side.get());
  streams::synchronize(side.get());
  rank.fixture<Client>().finish();
  output.expect(data.input(kWord, neighbour(rank, -1)), kCount);
  output.check();
}

RANK_TEST(Order, CollectivesOfAGroupJoinTheirStreams) {
  constexpr std::size_t kCount = 900;
  auto& [comm, owner, stream, data] = rank.fixture<Client>();
  const auto side = streams::create();
  const Array input = own_words(rank, kCount);
  const Array late(rank, kWord, kCount);
  const Array middle(rank, kWord, kCount);
  const Array maxima(rank, kWord, kCount);
  Array output(rank, kWord, kCount);

  // The first call reads what the second's stream writes, and its stream what the second writes.
  streams::delay(side.get());
  streams::copy(late.at(), input.at(), 4 * kCount, side.get());
  ok(ncclGroupStart());
  ok(ncclAllReduce(late.at(), middle.at(), kCount, ncclUint32, ncclSum, comm, stream));
  ok(ncclAllReduce(middle.at(), maxima.at(), kCount, ncclUint32, ncclMax, comm, side.get()));
  ok(ncclGroupEnd());
  streams::copy(output.at(), maxima.at(), 4 * kCount, stream);
  streams::synchronize(side.get());
  rank.fixture<Client>().finish();
  output.expect(data.reduced(kWord, ReduceOp::sum), kCount);
  output.check();
}

RANK_TEST(Order, HoldsAmongReplaysAndEagerCalls) {
  constexpr std::size_t kCount = 500;
  auto& [comm, owner, stream, data] = rank.fixture<Client>();
  const auto first = streams::create();
  const auto second = streams::create();
  const Array input = own_words(rank, kCount);
  const Array words(rank, kWord, 4 * kCount);
  Array output(rank, kWord, kCount);
  const auto reduce = [&](const void* from, void* to, ncclRedOp_t op, cudaStream_t on) {
    ok(ncclAllReduce(from, to, kCount, ncclUint32, op, comm, on));
  };
  const auto hand_on = [&](std::size_t step, cudaStream_t on) {
    reduce(words.at(step * kCount), words.at((step + 1) * kCount), ncclMax, on);
  };
  const auto two_steps = streams::capture(first.get(), [&] {
    hand_on(0, first.get());
    streams::delay(first.get());
    hand_on(1, first.get());
  });
  const auto one_step = streams::capture(second.get(), [&] { hand_on(2, second.get()); });

  // Each call reads what the one before has written, and only the communicator orders them.
  streams::delay(stream);
  reduce(input.at(), words.at(), ncclSum, stream);
  two_steps();
  one_step();
  reduce(words.at(3 * kCount), output.at(), ncclMax, stream);
  for (cudaStream_t each : {first.get(), second.get()}) streams::synchronize(each);
  rank.fixture<Client>().finish();
  output.expect(data.reduced(kWord, ReduceOp::sum), kCount);
  output.check();
}

RANK_TEST(Graphs, MayHoldTheFirstCallThatNeedsScratch) {
  constexpr std::size_t kCount = 1234;
  for (const bool scales : {true, false}) {
    Client client(rank);  // A new communicator, which has no scratch yet.
    Array words = own_words(rank, kCount);
    const auto replay = streams::capture(client.stream, [&] {
      auto& [comm, owner, stream, data] = client;
      ok(ncclGroupStart());
      if (scales) {
        std::uint32_t factor = 3;
        ncclRedOp_t op = ncclSum;
        ok(ncclRedOpCreatePreMulSum(&op, &factor, ncclUint32, ncclScalarHostImmediate, comm));
        ok(ncclAllReduce(words.at(), words.at(), kCount, ncclUint32, op, comm, stream));
      } else {
        ok(ncclSend(words.at(), kCount, ncclUint32, neighbour(rank, 1), comm, stream));
        ok(ncclRecv(words.at(), kCount, ncclUint32, neighbour(rank, -1), comm, stream));
      }
      ok(ncclGroupEnd());
    });
    replay();
    client.finish();

    const Tape& sums = client.data.reduced(kWord, ReduceOp::sum);
    const Tape tripled(kWord, kCount, [&](auto index) { return sums[index] * 3; });
    words.expect(scales ? tripled : client.data.input(kWord, neighbour(rank, -1)), kCount);
    words.check();
  }
}

RANK_TEST(Graphs, ReplayOnNewDataAndScalarsAmongEagerCalls) {
  constexpr std::size_t kCount = 1234;
  auto& [comm, owner, stream, data] = rank.fixture<Client>();
  Array input(rank, kWord, kCount * rank.size());
  Array exchanged(rank, kWord, kCount * rank.size());
  Array sums(rank, kWord, kCount);
  Array scalar(rank, kWord, 1);
  const auto replay = streams::capture(stream, [&] {
    ncclRedOp_t op = ncclSum;
    ok(ncclRedOpCreatePreMulSum(&op, scalar.at(), ncclUint32, ncclScalarDevice, comm));
    ok(ncclGroupStart());
    ok(ncclAllReduce(input.at(), sums.at(), kCount, ncclUint32, op, comm, stream));
    ok(ncclRedOpDestroy(op, comm));
    exchange_parts(rank, input, exchanged, kCount);
    ok(ncclGroupEnd());
  });
  sums.check();

  const Tape& plain = data.reduced(kWord, ReduceOp::sum);
  for (const std::size_t round : {3, 2, 0}) {
    input.write(data.input(kWord, rank.index()), kCount * rank.size(), 0, round);
    scalar.write(Tape(kWord, 1, [&](auto) { return round + 5; }), 1);
    replay();
    rank.fixture<Client>().finish();
    sums.expect(Tape(kWord, kCount, [&](auto i) { return plain[round + i] * (round + 5); }),
                kCount);
    sums.check();
    expect_sums(rank, comm, ranks_of(rank));
  }
  expect_parts(rank, exchanged, kCount);
}

}  // namespace symmem::test
