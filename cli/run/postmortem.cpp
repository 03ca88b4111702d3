#include "run/postmortem.hpp"

#include <sys/wait.h>

#include <algorithm>
#include <cstring>
#include <utility>

#include "console.hpp"

namespace symmem::cli {

void Postmortem::listen() {
  const Clock::time_point now = Clock::now();
  for (Rank& rank : ranks_) {
    if (rank.listener.poll()) rank.blamed_at = now;
  }
}

bool Postmortem::record_failure(int rank, int status) {
  listen();  // The rank has ended, so all its calls have come.
  failures_.push_back({rank, status, ranks_[rank].blamed_at});
  return !ranks_[rank].blamed_at;
}

bool Postmortem::settled() const noexcept { return any_failure() && !likeliest().blamed_at; }

int Postmortem::result() const { return any_failure() ? exit_code(likeliest().status) : 0; }

std::string Postmortem::describe_unsettled() const {
  std::string suspects;
  for (int rank = 0; std::cmp_less(rank, ranks_.size()); ++rank) {
    if (!ranks_[rank].blamed_at)
      suspects += fmt::format("{}rank {}", suspects.empty() ? "" : ", ", rank);
  }
  std::string end = describe_end(likeliest().rank, likeliest().status);
  if (suspects.empty()) return end;
  return fmt::format("{} after an error that another rank caused; late, or gone too soon: {}", end,
                     suspects);
}

/// No time sorts before any time, and of equals the first counts.
const Postmortem::Failure& Postmortem::likeliest() const {
  return *std::ranges::min_element(failures_, {}, &Failure::blamed_at);
}

std::string describe_end(int rank, int status) {
  if (!WIFSIGNALED(status))
    return fmt::format("rank {} exited with code {}", rank, exit_code(status));
  return fmt::format("rank {} was ended by signal {} ({})", rank, WTERMSIG(status),
                     ::strsignal(WTERMSIG(status)));
}

}  // namespace symmem::cli
