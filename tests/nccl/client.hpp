// What the tests of the NCCL library share. They call it only through <nccl.h>.
#pragma once

#include <cstddef>
#include <memory>
#include <source_location>
#include <string_view>
#include <vector>

#include <nccl.h>

#include "harness/suite.hpp"
#include "nccl/streams.hpp"
#include "workload/data.hpp"

namespace symmem::test {

using Site = std::source_location;

/// Past the library's scratch buffer, and no multiple of it.
inline constexpr std::size_t kLargeBytes = (std::size_t{16} << 20) + 4104;

void ok(ncclResult_t result, Site site = Site::current());

/// The call gave `wanted`, and `ncclGetLastError` holds `phrase`.
void gives(ncclResult_t result, ncclResult_t wanted, std::string_view phrase,
           Site site = Site::current());

ncclResult_t state_of(ncclComm_t comm);

/// The first state that is not `state`, or that one after a long wait.
ncclResult_t state_after(ncclComm_t comm, ncclResult_t state);

ncclUniqueId shared_id(Rank& rank);

/// Collective. A communicator of all ranks.
ncclComm_t connect(Rank& rank, ncclConfig_t* config = nullptr);

/// Elements in the device's memory. They start as poison, and have more of it behind them.
class Array {
 public:
  Array(Rank& rank, DataType type, std::size_t count);

  /// In memory that the caller keeps.
  Array(Rank& rank, DataType type, std::size_t count, void* memory);

  [[nodiscard]] std::byte* at(std::size_t index = 0) const {
    return data_ + index * size_of(type_);
  }

  /// Copies `count` elements of `tape`, from `first` on, to `index`.
  void write(const Tape& tape, std::size_t count, std::size_t index = 0, std::size_t first = 0);

  /// The same, but only to what `check` expects.
  void expect(const Tape& tape, std::size_t count, std::size_t index = 0, std::size_t first = 0);

  /// All of it, and the poison behind it.
  [[nodiscard]] std::vector<std::byte> download() const;

  /// Compares all of it with what was written or expected last.
  void check(Site site = Site::current()) const;

 private:
  void upload(std::size_t offset, std::size_t bytes);

  Rank& rank_;
  DataType type_;
  std::vector<std::byte> expected_;
  Memory owner_;
  std::byte* data_;
};

/// A fixture: a healthy communicator of all ranks, a stream and data.
struct Client {
  explicit Client(Rank& rank);
  Client(const Client&) = delete;
  Client& operator=(const Client&) = delete;
  ~Client();

  /// Waits for the stream, and expects no fault.
  void finish(Site site = Site::current()) const;

  ncclComm_t comm;
  std::shared_ptr<CUstream_st> owner = streams::create();
  cudaStream_t stream = owner.get();
  Data data;
};

/// Collective. Expects `comm` to sum among `members`, which are ranks of the test.
void expect_sums(Rank& rank, ncclComm_t comm, const std::vector<int>& members,
                 Site site = Site::current());

/// All but `absent`.
std::vector<int> ranks_of(const Rank& rank, int absent = -1);

}  // namespace symmem::test
