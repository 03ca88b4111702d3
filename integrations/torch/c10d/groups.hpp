#pragma once

#include <exception>
#include <optional>
#include <string>
#include <string_view>

#include <ATen/core/LegacyTypeDispatch.h>
#include <torch/csrc/distributed/c10d/Work.hpp>

#include <symmem/adapter.hpp>
#include <symmem/group.hpp>

#include "c10d/tags.hpp"
#include "errors.hpp"

namespace symmem::pytorch::distributed {

inline bool spans_machines(const Group& group) { return std::ssize(group.island()) < group.size(); }

/// Whether `error` concerns other ranks, and is not this rank's own mistake.
inline bool is_fault(const Error& error) {
  return error.code() == ErrorCode::mismatch || error.code() == ErrorCode::timeout ||
         error.code() == ErrorCode::peer_lost || error.code() == ErrorCode::aborted;
}

[[noreturn]] inline void throw_fault(const Error& fault) { throw_for_pytorch(with_legend(fault)); }

/// A process group's two symmem groups on one device. Copies share them. Each takes only its own
/// kind of call, so together they need the memory of one. They are two so that an open receive can
/// fail without ending the collectives in progress.
struct Groups {
  Group collectives;
  Group messages;
  bool drain_on_abort = false;

  /// What reports call a rank.
  [[nodiscard]] std::string name_of(int rank) const {
    return rank_name(collectives.global_ranks(), rank);
  }

  /// Adds the group and the processes to a fault that the adapter has found itself.
  [[nodiscard]] Error report(const Error& error) const {
    return is_fault(error) ? as_report(collectives, error) : error;
  }

  /// False for a pair's, whose one group for messages stands in for both.
  [[nodiscard]] bool are_two() const { return !collectives.kernels("barrier").empty(); }

  void abort(std::string_view reason) {
    collectives.abort(reason);
    messages.abort(reason);
  }

  [[nodiscard]] std::optional<Error> status() const {
    const std::optional<Error> fault = collectives.status();
    return fault ? fault : messages.status();
  }

  void give_up(c10d::OpType type, const char* cause) {
    abort(c10::str(c10d::opTypeToString(type), " failed on ", name_of(collectives.rank()), ": ",
                   cause));
  }

  /// Runs a step of a call, out of autograd's sight. Whatever goes wrong fails both groups, so that
  /// no peer waits for this rank, and is thrown as PyTorch's exception.
  template <class Step>
  void attempt(c10d::OpType type, const Step& step) {
    try {
      const at::AutoDispatchBelowADInplaceOrView untracked;
      step();
    } catch (const Error& error) {
      give_up(type, error.what());
      throw_fault(report(error));
    } catch (const c10::Error& error) {
      give_up(type, error.what_without_backtrace());
      throw;
    } catch (const std::exception& error) {
      give_up(type, error.what());
      throw;
    }
  }
};

}  // namespace symmem::pytorch::distributed
