// Settings and launchers: all that symmem reads from the environment.
#include "unit/environment.hpp"

#include <gtest/gtest.h>
#include <sys/socket.h>

#include <array>
#include <set>

#include "base/concat.hpp"
#include "base/settings.hpp"
#include "bootstrap/launcher.hpp"
#include "harness/errors.hpp"
#include "os/descriptor.hpp"

namespace symmem::test {
namespace {

using bootstrap::Launch;
using Given = std::initializer_list<Environment::Variable>;

TEST(Settings, HaveDefaults) {
  const Environment environment{{"SYMMEM_TIMEOUT", ""}};
  const Settings settings = Settings::read();
  EXPECT_EQ(settings.log, LogLevel::fault);
  EXPECT_EQ(settings.timeout.count(), 600);
  EXPECT_EQ(settings.max_blocks, 24);
  EXPECT_TRUE(settings.multicast && settings.fabric && settings.virtual_memory);
  EXPECT_FALSE(settings.dependent_launch);
  EXPECT_FALSE(settings.one_shot_limit || settings.packet_limit || settings.host_instructions);
}

TEST(Settings, ComeFromTheirGiven) {
  const Environment environment{{"SYMMEM_LOG", "CALL"},           {"SYMMEM_TIMEOUT", "250ms"},
                                {"SYMMEM_MAX_BLOCKS", "8\r"},     {"SYMMEM_MULTICAST", "off"},
                                {"SYMMEM_FABRIC", "1"},           {"SYMMEM_VMM", "no"},
                                {"SYMMEM_ONE_SHOT_LIMIT", "4k"},  {"SYMMEM_PACKET_LIMIT", "0"},
                                {"SYMMEM_SIMD", "AVX2"},          {"SYMMEM_JITTER", "4294967295"},
                                {"SYMMEM_DEPENDENT_LAUNCH", "on"}};
  const Settings settings = Settings::read();
  EXPECT_EQ(settings.log, LogLevel::call);
  EXPECT_EQ(settings.timeout.count(), 0.25);
  EXPECT_EQ(settings.max_blocks, 8);
  EXPECT_FALSE(settings.multicast);
  EXPECT_TRUE(settings.fabric);
  EXPECT_FALSE(settings.virtual_memory);
  EXPECT_TRUE(settings.dependent_launch);
  EXPECT_EQ(settings.one_shot_limit, 4096U);
  EXPECT_EQ(settings.packet_limit, 0U);
  EXPECT_EQ(settings.host_instructions, "avx2");
  EXPECT_EQ(settings.jitter, 4'294'967'295U);
}

TEST(Settings, NameTheMalformedVariable) {
  for (const auto& [name, value] : Given{{"SYMMEM_LOG", "loud"},
                                         {"SYMMEM_TIMEOUT", "0"},
                                         {"SYMMEM_TIMEOUT", "soon"},
                                         {"SYMMEM_MAX_BLOCKS", "0"},
                                         {"SYMMEM_MULTICAST", "maybe"},
                                         {"SYMMEM_FABRIC", "2"},
                                         {"SYMMEM_VMM", "of"},
                                         {"SYMMEM_ONE_SHOT_LIMIT", "-1"},
                                         {"SYMMEM_PACKET_LIMIT", "4q"},
                                         {"SYMMEM_JITTER", "4294967296"}}) {
    const Environment environment{{name, value}};
    EXPECT_TRUE(is_error(error_of(Settings::read), ErrorCode::invalid_argument, {name, value}));
  }
}

Launch detect(Given variables) {
  const Environment environment(variables);
  return Launch::detect();
}

std::string place(const Launch& launch) {
  return concat(launch.rank, " of ", launch.size, ", local ", launch.local_rank,
                launch.spans_machines ? ", spread" : "");
}

TEST(Launcher, IsRecognised) {
  EXPECT_EQ(place(detect({})), "0 of 1, local 0");
  EXPECT_EQ(place(detect({{"RANK", "2"}, {"WORLD_SIZE", "4\r"}})), "2 of 4, local 2");
  EXPECT_EQ(
      place(detect(
          {{"RANK", "5"}, {"WORLD_SIZE", "8"}, {"LOCAL_RANK", "1"}, {"LOCAL_WORLD_SIZE", "4"}})),
      "5 of 8, local 1, spread");
  EXPECT_EQ(place(detect({{"OMPI_COMM_WORLD_RANK", "1"},
                          {"OMPI_COMM_WORLD_SIZE", "3"},
                          {"OMPI_COMM_WORLD_LOCAL_RANK", "1"},
                          {"OMPI_COMM_WORLD_LOCAL_SIZE", "3"}})),
            "1 of 3, local 1");
  EXPECT_EQ(place(detect({{"PMI_RANK", "3"},
                          {"PMI_SIZE", "4"},
                          {"MPI_LOCALRANKID", "1"},
                          {"MPI_LOCALNRANKS", "2"}})),
            "3 of 4, local 1, spread");
  EXPECT_EQ(place(detect({{"SLURM_PROCID", "6"},
                          {"SLURM_STEP_NUM_TASKS", "8"},
                          {"SLURM_LOCALID", "2"},
                          {"SLURM_STEP_NUM_NODES", "2"}})),
            "6 of 8, local 2, spread");
}

TEST(Launcher, TheInnermostWins) {
  EXPECT_EQ(place(detect({{"SLURM_PROCID", "0"},
                          {"SLURM_STEP_NUM_TASKS", "1"},
                          {"RANK", "3"},
                          {"WORLD_SIZE", "4"}})),
            "3 of 4, local 3");
  EXPECT_EQ(place(detect({{"SLURM_PROCID", "0"},
                          {"SLURM_STEP_NUM_TASKS", "1"},
                          {"PMI_RANK", "1"},
                          {"PMI_SIZE", "2"}})),
            "1 of 2, local 1");
}

TEST(Launcher, ABatchScriptIsAlone) {
  EXPECT_EQ(place(detect({{"SLURM_PROCID", "0"}, {"SLURM_NTASKS", "8"}, {"SLURM_JOB_ID", "7"}})),
            "0 of 1, local 0");
}

TEST(Launcher, MistakesNameTheVariable) {
  const auto refused = [](Given variables, std::string_view phrase) {
    return is_error(error_of([&] { return detect(variables).address(0); }),
                    ErrorCode::invalid_argument, {phrase});
  };
  EXPECT_TRUE(refused({{"RANK", "4"}, {"WORLD_SIZE", "4"}}, "RANK: \"4\""));
  EXPECT_TRUE(refused({{"RANK", "0"}, {"WORLD_SIZE", "0"}}, "WORLD_SIZE: \"0\""));
  EXPECT_TRUE(refused({{"RANK", "1"}}, "WORLD_SIZE is not"));
  EXPECT_TRUE(refused({{"WORLD_SIZE", "2"}}, "RANK is not"));
  EXPECT_TRUE(refused({{"RANK", "1"}, {"WORLD_SIZE", "2"}}, "set MASTER_PORT"));
  EXPECT_TRUE(refused({{"RANK", "1"}, {"WORLD_SIZE", "2"}, {"TORCHELASTIC_RUN_ID", "none"}},
                      "set MASTER_PORT"));
}

TEST(Launcher, AddressesDifferByJobStepRestartAndOrdinal) {
  const auto torchrun = [](const char* rank, const char* id, const char* port,
                           const char* restarts) {
    return detect({{"RANK", rank},
                   {"WORLD_SIZE", "2"},
                   {"TORCHELASTIC_RUN_ID", id},
                   {"MASTER_PORT", port},
                   {"TORCHELASTIC_RESTART_COUNT", restarts}});
  };
  const auto srun = [](const char* job, const char* step) {
    return detect({{"SLURM_PROCID", "0"},
                   {"SLURM_STEP_NUM_TASKS", "2"},
                   {"SLURM_JOB_ID", job},
                   {"SLURM_STEP_ID", step}});
  };
  const std::string first = torchrun("0", "none", "29500", "0").address(0);
  EXPECT_EQ(torchrun("1", "", "29500\r", "").address(0), first);

  const std::string long_id(500, 'x');
  const std::array addresses{first,
                             torchrun("0", "none", "29500", "0").address(1),
                             torchrun("0", "none", "29501", "0").address(0),
                             torchrun("0", "none", "29500", "1").address(0),
                             torchrun("0", long_id.c_str(), "29500", "0").address(0),
                             srun("11", "1").address(0),
                             srun("1", "11").address(0),
                             srun("11", "2").address(0)};
  EXPECT_EQ(std::set(addresses.begin(), addresses.end()).size(), addresses.size());
  for (const std::string& address : addresses) {
    EXPECT_TRUE(address.starts_with(concat("symmem/", ::geteuid(), "/"))) << address;
    EXPECT_LT(address.size(), 100U);
  }
}

TEST(Launcher, AJobWithNoIdIsNamedByItsLauncherProcess) {
  std::array<int, 2> ends{};
  ASSERT_EQ(::socketpair(AF_UNIX, SOCK_STREAM, 0, ends.data()), 0);
  const std::array owners{os::Descriptor(ends[0]), os::Descriptor(ends[1])};
  const Launch launch = detect({{"PMI_RANK", "0"}, {"PMI_SIZE", "2"}, {"PMI_FD", concat(ends[1])}});
  EXPECT_TRUE(launch.job.starts_with(concat("process=", ::getpid(), " "))) << launch.job;
}

}  // namespace
}  // namespace symmem::test
