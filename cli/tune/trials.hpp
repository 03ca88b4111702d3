#pragma once

#include <deque>
#include <optional>
#include <string>

#include "bench/testbed.hpp"
#include "tune/survey.hpp"
#include "tune/tune.hpp"

namespace symmem::cli {

/// A rank's part in a survey.
class Trials {
 public:
  /// Collective. Changes this process's `SYMMEM_TUNING`.
  explicit Trials(const TuneRequest& request);

  [[nodiscard]] int rank() { return testbeds_.back().group().rank(); }

  /// Collective. Times the forced kernels. Throws if any result is wrong.
  Survey survey() { return run_survey(/*with_automatic=*/false); }

  /// Collective. The same beside the automatic choice, in a new group that loads `table`.
  Survey verify(const std::optional<std::string>& table);

  /// Collective.
  void meet();

 private:
  Testbed& join();
  Survey run_survey(bool with_automatic);

  TuneRequest request_;  // With the device's defaults.
  Device device_;
  std::deque<Testbed> testbeds_;  // The last is in use. Releasing one would disturb its times.
};

}  // namespace symmem::cli
