// The tuning table: its format, and what a group takes from it.
#include "base/tuning.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <string>

#include "base/concat.hpp"
#include "harness/errors.hpp"
#include "plan/thresholds.hpp"
#include "unit/environment.hpp"
#include "workload/random.hpp"

namespace symmem::test {
namespace {

using plan::Thresholds;

const std::string kSampleTable = SYMMEM_UNIT_TESTS "/tuning-v1.txt";

Thresholds tuned(const std::string& hardware, Topology topology, int ranks) {
  Settings settings = Settings::read();
  settings.load_tuning(hardware);
  return plan::thresholds_for(topology, ranks, settings);
}

std::uint64_t digest_of_text(const std::string& text, std::string_view hardware = "A") {
  return digest_of(parse_tuning(text, "t"), hardware);
}

TEST(Tuning, VersionOneStillOpens) {
  const Environment environment{{"SYMMEM_TUNING", kSampleTable}};
  EXPECT_EQ(tuned("Example Processor 9000, 16 processors", Topology::host, 2),
            (Thresholds{6144, 4096, 32768, 320}));
  EXPECT_EQ(tuned("Example GPU", Topology::shared_gpu, 8),
            (Thresholds{40960, kUnlimited, 1048576, 0}));

  for (const Topology topology : {Topology::nvswitch, Topology::nvlink, Topology::pcie}) {
    Thresholds partly = plan::thresholds_for(topology, 8, {});
    partly.one_shot = 1536;
    EXPECT_EQ(tuned("Example GPU", topology, 8), partly) << to_string(topology);
  }
  EXPECT_EQ(tuned("Example GPU", Topology::host_memory, 8),
            plan::thresholds_for(Topology::host_memory, 8, {}));
}

TEST(Tuning, ANewTopologysEntryRaisesTheVersionAndLeavesTheOldEntries) {
  TuningTable table = TuningTable::read(kSampleTable);
  std::string before = table.text();
  table.set({Topology::nvlink, 8, "Example GPU"}, {1, 2, 3, 4});
  before.replace(before.find("symmem-tuning 1"), 15, "symmem-tuning 2");
  EXPECT_TRUE(table.text().starts_with(before)) << table.text();

  Settings settings;
  settings.hardware = "Example GPU";
  settings.tuning = parse_tuning(table.text(), "t");
  EXPECT_EQ(plan::thresholds_for(Topology::nvlink, 8, settings), (Thresholds{1, 2, 3, 4}));
  EXPECT_EQ(plan::thresholds_for(Topology::pcie, 8, settings).one_shot, 1536U);
}

TEST(Tuning, RaisingTheVersionKeepsTheRestOfItsLine) {
  std::string text = "\xEF\xBB\xBF# symmem-tuning 1\r\n\r\n Symmem_Tuning  1 # Since 1 May.\r\n";
  const std::string raised =
      "\xEF\xBB\xBF# symmem-tuning 1\r\n\r\nsymmem-tuning 2 # Since 1 May.\r\n";
  for (const int version : {2, 1}) {
    raise_version(text, version);
    EXPECT_EQ(text, raised);
  }
}

TEST(Tuning, OtherGroupsKeepTheBuiltInThresholds) {
  const Environment environment{{"SYMMEM_TUNING", kSampleTable}};
  const auto built_in = [](int ranks) {
    return plan::thresholds_for(Topology::shared_gpu, ranks, {});
  };
  EXPECT_EQ(tuned("Example GPU", Topology::shared_gpu, 7), built_in(7));
  EXPECT_EQ(tuned("Example GPU 2", Topology::shared_gpu, 8), built_in(8));
}

TEST(Tuning, AVariableOverridesTheTable) {
  const Environment environment{{"SYMMEM_TUNING", kSampleTable}, {"SYMMEM_PACKET_LIMIT", "7"}};
  EXPECT_EQ(tuned("Example GPU", Topology::shared_gpu, 8), (Thresholds{40960, kUnlimited, 7, 7}));
}

TEST(Tuning, AByteOrderMarkAndCrlfChangeNothing) {
  const std::string plain = read_tuning_file(kSampleTable);
  std::string saved = "\xEF\xBB\xBF";
  for (const char letter : plain) saved += letter == '\n' ? "\r\n" : std::string(1, letter);
  EXPECT_EQ(digest_of_text(saved), digest_of_text(plain));
  EXPECT_EQ(parse_tuning(saved, "t").size(), 3U);
}

TEST(Tuning, TheDigestSeesEntriesAndNothingElse) {
  const std::string start = "symmem-tuning 1\n";
  const std::string first = "[host, 2, A]\none-shot = 1k\n";
  const std::string second = "[host, 3, B]\nsliced-packets = 8\n";
  const std::uint64_t digest = digest_of_text(start + first + second);
  EXPECT_EQ(digest, digest_of_text(start + second + "# Why.\n[host,2 ranks,A]\none_shot=1024"));
  EXPECT_EQ(digest_of_text(start), digest_of({}, "A"));

  EXPECT_NE(digest, digest_of_text(start + first));
  EXPECT_NE(digest, digest_of_text(start + first + second, "B"));
  for (const char* other : {"[host, 2, A]\none-shot = 2k", "[host, 2, A]\none-shot-norm = 1k",
                            "[host, 4, A]\none-shot = 1k", "[shared-gpu, 2, A]\none-shot = 1k"}) {
    EXPECT_NE(digest, digest_of_text(start + second + other)) << other;
  }
}

TEST(Tuning, DamageIsNamedByFileLineAndCause) {
  using namespace std::string_literals;
  const std::string start = "symmem-tuning 1\n";
  const std::string entry = start + "\n[host, 2 ranks, A]\n";
  const struct {
    std::string text;
    int line;
    const char* cause;
  } cases[] = {
      {"", 1, "empty"},
      {"{\"version\": 1}", 1, "is not how a tuning table starts"},
      {"# Note.\nsymmem-tuning 3\nnew syntax", 2, "version 3, from a newer symmem"},
      {"symmem-tuning one", 1, "\"one\" is not a whole number"},
      {"\xFF\xFEs\0y\0"s, 1, "UTF-16"},
      {"symmem-tuning 1\r[host, 2, A]\r", 1, "carriage return"},
      {start + "one-shot = 1k", 2, "before any heading"},
      {start + "[host, 2 ranks, A", 2, "is not a heading"},
      {start + "[", 2, "is not a heading"},
      {start + "[host, 2 ranks]", 2, "is not a heading"},
      {start + "[cloud, 2 ranks, A]", 2, "\"cloud\" is not a topology"},
      {start + "[host, 129 ranks, A]", 2, "from 1 to 128"},
      {entry + "[host, 2, A]", 4, "also on line 3"},
      {entry + "one-sh", 4, "write it like one-shot = 48 KiB"},
      {entry + "two-shot = 1k", 4, "use one of one-shot, one-shot-norm"},
      {entry + "one-shot =", 4, "is not a size"},
      {entry + "one-shot = -1", 4, "\"-1\" is not a size"},
      {entry + "one-shot = 1k\none-shot = 2k", 5, "set twice"},
  };
  for (const auto& bad : cases) {
    EXPECT_TRUE(is_error(error_of([&] { return parse_tuning(bad.text, "my table"); }),
                         ErrorCode::invalid_argument,
                         {concat("my table:", bad.line, ": "), bad.cause}));
  }
}

TEST(Tuning, AnyDamageParsesOrGivesOnePrintableLine) {
  const std::string sample = read_tuning_file(kSampleTable);
  int refused = 0;
  for (int seed = 0; seed < 2000; ++seed) {
    Random random(seed);
    std::string text = sample.substr(0, sample.size() - random.size(sample.size() - 1));
    text[random.below(text.size())] = static_cast<char>(random.below(256));
    const auto error = error_of([&] { return parse_tuning(text, "t"); });
    if (!error) continue;
    ++refused;
    const std::string_view message = error->what();
    ASSERT_TRUE(is_error(error, ErrorCode::invalid_argument, {"t:"})) << "seed " << seed;
    ASSERT_TRUE(std::ranges::none_of(message, [](unsigned char c) { return c < ' '; })) << seed;
  }
  EXPECT_GT(refused, 500);
}

TEST(Tuning, EveryThresholdReadsBackAsItWasWritten) {
  Random random(1);
  for (int trial = 0; trial < 500; ++trial) {
    const std::size_t bytes = trial == 0 ? kUnlimited : random.size(std::size_t{1} << 40);
    const std::string text = "symmem-tuning 1\n[host, 2, A]\none-shot=" + describe_threshold(bytes);
    ASSERT_EQ(parse_tuning(text, "t").at(0).thresholds[0], bytes);
  }
}

}  // namespace
}  // namespace symmem::test
