#include "bootstrap/gather_team.hpp"

#include <utility>

#include "base/fail.hpp"
#include "bootstrap/phase.hpp"

namespace symmem::bootstrap {
namespace {

class GatherTeam final : public Team {
 public:
  GatherTeam(Member member, AllGather all_gather)
      : member_(std::move(member)), all_gather_(std::move(all_gather)) {}

  [[nodiscard]] int rank() const noexcept override { return member_.rank; }
  [[nodiscard]] int size() const noexcept override { return member_.size; }
  [[nodiscard]] bool spans_machines() const noexcept override { return true; }

  std::vector<Payload> gather(std::string_view name,
                              const std::function<Payload()>& step) override {
    const Phase phase(member_, name, [&] {
      Payload payload = step();
      if (payload.descriptor) fail(ErrorCode::unsupported, "a descriptor cannot leave its machine");
      return payload;
    });
    const Frame mine = encode(phase.report());
    std::vector<Frame> all(size());
    all_gather_(std::as_bytes(std::span(&mine, 1)), std::as_writable_bytes(std::span(all)));

    std::vector<Message> reports;
    reports.reserve(all.size());
    for (int place = 0; place < size(); ++place) reports.push_back(read(all[place], place));
    return phase.conclude(reports);
  }

 private:
  [[nodiscard]] Message read(const Frame& frame, int place) const {
    try {
      Message report = decode(frame.bytes());
      if (report.rank == place && report.size == size()) return report;
      fail(ErrorCode::mismatch, "it is from rank ", report.rank, " of ", report.size);
    } catch (const Error& error) {
      throw Error(ErrorCode::mismatch,
                  concat(member_, ": part ", place, " of the all-gather's result: ", error.what()),
                  place);
    }
  }

  Member member_;
  AllGather all_gather_;
};

}  // namespace

std::unique_ptr<Team> make_gather_team(Member member, AllGather all_gather) {
  return std::make_unique<GatherTeam>(std::move(member), std::move(all_gather));
}

}  // namespace symmem::bootstrap
