// What the program that started this process says about its job.
#pragma once

#include <string>
#include <string_view>

namespace symmem::bootstrap {

struct Launch {
  std::string_view launcher = "no launcher";
  int rank = 0;
  int size = 1;
  int local_rank = 0;
  bool spans_machines = false;
  /// The same on all ranks of one run of one job, and on no other. Empty if nothing identifies it.
  std::string job = {};
  /// The variables that give a rank or a size, of every launcher. Empty if there is none.
  std::string variables = {};
  /// Why `rank` and `size` cannot be trusted; empty if they can. The local rank is still of use.
  std::string doubt = {};

  /// Reads the environment. A malformed variable throws `invalid_argument`.
  static Launch detect();

  /// Throws `invalid_argument` with the text of `doubt`, unless that is empty.
  void require_certain() const;

  /// The socket address at which the job's groups form. Throws if `job` is empty.
  [[nodiscard]] std::string address() const;
};

}  // namespace symmem::bootstrap
