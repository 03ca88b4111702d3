// The known answers that a group checks before it forms.

#include <vector>

#include <symmem/device/arch/parameters.hpp>

#include "driver/cluster.hpp"
#include "runtime/self_test/known_answers.hpp"
#include "unit/environment.hpp"

namespace symmem::test::known {
namespace {

/// Such an answer takes a second here, and is checked as its small form is.
bool is_large(const self_test::KnownAnswer& answer) { return answer.name.starts_with("a large"); }

TEST(SelfTest, NoGroupFormsOnKernelsThatDoNothing) {
  for (const Topology& places : {process_per_gpu(1), process_per_gpu(2), threads_on_gpus({0, 0})}) {
    Cluster(places).run([](Member& member) {
      for (int attempt = 0; attempt < 2; ++attempt) {
        EXPECT_TRUE(is_error(error_of([&] { return member.make_group(PeerAccess::on, true); }),
                             ErrorCode::unsupported,
                             {"does not work on Substitute GPU", "all_reduce by one_shot_ll",
                              "element 0 is", "nan"}));
      }
    });
  }
}

// So each of its calls is one that the GPU back end takes, on each transport.
TEST(SelfTest, EveryAnswerNoticesAKernelThatDoesNothing) {
  for (const PeerAccess access : {PeerAccess::on, PeerAccess::pcie, PeerAccess::off}) {
    Cluster(process_per_gpu(2)).run([&](Member& member) {
      self_test::Trial trial(member.make_group(access));
      for (const self_test::KnownAnswer& answer : self_test::known_answers(trial.group)) {
        if (is_large(answer)) continue;
        const auto error = error_of([&] { check(trial, member.team, {&answer, 1}); });
        // The substitute does make copies, in no order between ranks.
        const bool copies =
            answer.name.ends_with("signal") || answer.name.find("copy") != std::string::npos;
        if (copies && (!error || error->code() == ErrorCode::aborted)) continue;
        EXPECT_TRUE(is_error(error, ErrorCode::unsupported, {answer.name, "self-test: element"}));
      }
    });
  }
}

TEST(SelfTest, IsOnByDefaultOnlyForPortableKernels) {
  Cluster(process_per_gpu(1)).run([](Member& member) {
    const auto error = error_of([&] { return member.make_group(PeerAccess::on, std::nullopt); });
    EXPECT_EQ(error.has_value(), substitute::kHip || arch::kPortable);
  });
}

TEST(SelfTest, RanksMustAgreeOnIt) {
  Cluster(process_per_gpu(2)).run([](Member& member) {
    EXPECT_TRUE(
        is_error(error_of([&] { return member.make_group(PeerAccess::on, member.rank == 0); }),
                 ErrorCode::mismatch, {"SYMMEM_SELF_TEST"}));
  });
}

// The host's collectives work, so there the answers are right unless a test spoils them.

std::vector<Group> host_ranks(int size) {
  return Group::for_threads(std::vector(size, Device::cpu()));
}

TEST(SelfTestOnHost, PassesOnceAndLeavesNoTrace) {
  const Environment environment{{"SYMMEM_SELF_TEST", "on"}, {"SYMMEM_LOG", "setup"}};
  const auto is_tested = [](int size) {
    testing::internal::CaptureStderr();
    for (const Group& group : host_ranks(size)) EXPECT_EQ(group.last_kernel(), "");
    return testing::internal::GetCapturedStderr().find("known answers are right") !=
           std::string::npos;
  };
  EXPECT_TRUE(is_tested(1));
  EXPECT_TRUE(is_tested(3));
  EXPECT_FALSE(is_tested(2));
}

/// On rank 1, the first element of each result is a little off.
class Spoilt final : public self_test::Trial {
 public:
  using Trial::Trial;

 private:
  std::vector<float> fetch(Span<float> result) override {
    std::vector<float> found = Trial::fetch(result);
    if (rank == 1) found.front() *= 1.001F;
    return found;
  }
};

TEST(SelfTestOnHost, AnyOneWrongAnswerFailsEveryRank) {
  const std::vector<Group> groups = host_ranks(2);
  Cluster(threads_on_gpus({0, 0})).run([&](Member& member) {
    Spoilt trial(groups[member.rank]);
    for (const self_test::KnownAnswer& answer : self_test::known_answers(trial.group)) {
      if (is_large(answer)) continue;
      EXPECT_TRUE(is_error(error_of([&] { check(trial, member.team, {&answer, 1}); }),
                           member.rank == 1 ? ErrorCode::unsupported : ErrorCode::aborted,
                           {"on rank 1, " + answer.name, "element 0 is"}));
    }
  });
}

}  // namespace
}  // namespace symmem::test::known
