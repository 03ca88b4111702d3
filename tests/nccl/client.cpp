#include "nccl/client.hpp"

#include <chrono>
#include <cmath>
#include <cstdlib>
#include <cstring>
#include <thread>

namespace symmem::test {
namespace {

constexpr std::byte kPoison{0xA5};
constexpr std::size_t kGuardBytes = 64;

// NCCL's API has no argument for it. NOLINTNEXTLINE(concurrency-mt-unsafe): before main.
[[maybe_unused]] const int kDeadlineSet = ::setenv("SYMMEM_TIMEOUT", "30", 0);

}  // namespace

void ok(ncclResult_t result, Site site) { gives(result, ncclSuccess, "", site); }

void gives(ncclResult_t result, ncclResult_t wanted, std::string_view phrase, Site site) {
  const std::string_view cause = ncclGetLastError(nullptr);
  if (result == wanted && cause.find(phrase) != std::string_view::npos) return;
  ADD_FAILURE_AT(site.file_name(), site.line())
      << "wanted " << ncclGetErrorString(wanted) << " '" << phrase << "', but got "
      << ncclGetErrorString(result) << " '" << cause << "'";
}

ncclResult_t state_of(ncclComm_t comm) {
  ncclResult_t state = ncclNumResults;
  ok(ncclCommGetAsyncError(comm, &state));
  return state;
}

ncclResult_t state_after(ncclComm_t comm, ncclResult_t state) {
  for (int tries = 0; tries < 20'000 && state_of(comm) == state; ++tries) {
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  return state_of(comm);
}

ncclUniqueId shared_id(Rank& rank) {
  ncclUniqueId id{};
  ok(ncclGetUniqueId(&id));
  return rank.gather(id).back();  // Its maker need not be rank 0.
}

ncclComm_t connect(Rank& rank, ncclConfig_t* config) {
  ncclComm_t comm = nullptr;
  ok(ncclCommInitRankConfig(&comm, rank.size(), shared_id(rank), rank.index(), config));
  return comm;
}

Array::Array(Rank& rank, DataType type, std::size_t count) : Array(rank, type, count, nullptr) {}

Array::Array(Rank& rank, DataType type, std::size_t count, void* memory)
    : rank_(rank),
      type_(type),
      expected_(count * size_of(type) + kGuardBytes, kPoison),
      owner_(rank.device().allocate(memory != nullptr ? 0 : expected_.size())),
      data_(static_cast<std::byte*>(memory != nullptr ? memory : owner_.data())) {
  upload(0, expected_.size());
}

void Array::upload(std::size_t offset, std::size_t bytes) {
  rank_.device().copy(data_ + offset, &expected_[offset], bytes, rank_.stream());
  rank_.stream().synchronize();
}

void Array::write(const Tape& tape, std::size_t count, std::size_t index, std::size_t first) {
  expect(tape, count, index, first);
  upload(index * size_of(type_), count * size_of(type_));
}

void Array::expect(const Tape& tape, std::size_t count, std::size_t index, std::size_t first) {
  tape.copy(first, count, &expected_[index * size_of(type_)]);
}

std::vector<std::byte> Array::download() const {
  std::vector<std::byte> found(expected_.size());
  rank_.device().copy(found.data(), data_, found.size(), rank_.stream());
  rank_.stream().synchronize();
  return found;
}

void Array::check(Site site) const {
  const std::vector<std::byte> found = download();
  if (std::memcmp(found.data(), expected_.data(), expected_.size()) == 0) return;

  const auto is_nan = [&](Bits bits) { return is_float(type_) && std::isnan(decode(type_, bits)); };
  for (std::size_t index = 0; index < expected_.size() / size_of(type_); ++index) {
    const Bits got = load(found.data(), type_, index);
    const Bits wanted = load(expected_.data(), type_, index);
    if (got == wanted || (is_nan(got) && is_nan(wanted))) continue;
    ADD_FAILURE_AT(site.file_name(), site.line()) << to_string(type_) << " element " << index
                                                  << " has the bits " << got << ", not " << wanted;
    return;
  }
}

Client::Client(Rank& rank) : comm(connect(rank)), data(rank.size(), varied_values(suite_seed())) {}

Client::~Client() { ok(ncclCommDestroy(comm)); }

void Client::finish(Site site) const {
  streams::synchronize(stream);
  ok(state_of(comm), site);
}

void expect_sums(Rank& rank, ncclComm_t comm, const std::vector<int>& members, Site site) {
  constexpr DataType kType = DataType::float32;  // Its sum depends on the order of the ranks.
  constexpr std::size_t kCount = 300;
  const Generator values = tame_values(suite_seed());
  Data data(
      static_cast<int>(members.size()),
      [&](DataType type, int place, std::size_t index) {
        return values(type, members[place], index);
      },
      kCount);

  int size = 0;
  int place = 0;
  ok(ncclCommCount(comm, &size), site);
  ok(ncclCommUserRank(comm, &place), site);
  ASSERT_EQ(size, std::ssize(members));
  ASSERT_EQ(members.at(place), rank.index());

  Array array(rank, kType, kCount);
  array.write(data.input(kType, place), kCount);
  ok(ncclAllReduce(array.at(), array.at(), kCount, ncclFloat, ncclSum, comm, nullptr), site);
  streams::synchronize(nullptr);
  array.expect(data.reduced(kType, ReduceOp::sum), kCount);
  array.check(site);
}

std::vector<int> ranks_of(const Rank& rank, int absent) {
  std::vector<int> ranks;
  for (int index = 0; index < rank.size(); ++index) {
    if (index != absent) ranks.push_back(index);
  }
  return ranks;
}

}  // namespace symmem::test
