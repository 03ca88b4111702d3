#pragma once

#include <exception>
#include <optional>
#include <string_view>

#include <ATen/core/LegacyTypeDispatch.h>
#include <torch/csrc/distributed/c10d/Work.hpp>

#include <symmem/group.hpp>

#include "c10d/tags.hpp"
#include "errors.hpp"

namespace symmem::pytorch::distributed {

inline bool spans_machines(const Group& group) { return std::ssize(group.island()) < group.size(); }

[[noreturn]] inline void throw_fault(const Error& fault) { throw_for_pytorch(with_legend(fault)); }

/// A process group's two symmem groups on one device. Copies share them. Each takes only its own
/// kind of call, so together they need the memory of one. They are two so that an open receive can
/// fail without ending the collectives in progress.
struct Groups {
  Group collectives;
  Group messages;

  void abort(std::string_view reason) {
    collectives.abort(reason);
    messages.abort(reason);
  }

  [[nodiscard]] std::optional<Error> status() const {
    const std::optional<Error> fault = collectives.status();
    return fault ? fault : messages.status();
  }

  void give_up(c10d::OpType type, const char* cause) {
    abort(
        c10::str(c10d::opTypeToString(type), " failed on rank ", collectives.rank(), ": ", cause));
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
      throw_fault(error);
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
