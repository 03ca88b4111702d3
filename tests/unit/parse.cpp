#include <symmem/text.hpp>

#include <gtest/gtest.h>

#include <cstdint>
#include <random>
#include <string>

#include <symmem/symmem.hpp>

#include "base/checked.hpp"
#include "base/concat.hpp"
#include "harness/errors.hpp"

namespace symmem::test {
namespace {

template <class Parse>
testing::AssertionResult refuses(const Parse& parse, std::string_view text,
                                 std::initializer_list<std::string_view> phrases) {
  return is_error(error_of([&] { return parse(text); }), ErrorCode::invalid_argument, phrases)
         << " for '" << text << "'";
}

TEST(ParseSize, TakesWhatPeopleType) {
  for (const char* text :
       {"4096", "4096B", "4k", "4K", "4kb", "4Ki", "4KiB", "4 KiB", " 4k\r\n", "4.0k", "04k"}) {
    EXPECT_EQ(parse_size(text), 4096U) << text;
  }
  EXPECT_EQ(parse_size("0"), 0U);
  EXPECT_EQ(parse_size("1.5MB"), 1'572'864U);
  EXPECT_EQ(parse_size(".5g"), 536'870'912U);
  EXPECT_EQ(parse_size("0.1k"), 102U);
  EXPECT_EQ(parse_size("65536T"), kMaxBytes);
}

TEST(ParseSize, RefusesTheRest) {
  for (const char* text :
       {"", " ", "k", ".", "-1", "4x", "4kk", "4k4", "1e3", "0x10", "4,096", "1..5k"}) {
    EXPECT_TRUE(refuses(parse_size, text, {"is not a size", "4 KiB"}));
  }
  EXPECT_TRUE(refuses(parse_size, "1.5", {"\"1.5\"", "whole number of bytes"}));
  for (const char* text :
       {"65536.1T", "72057594037927937", "18446744073709551616", "99999999999999999999999k"}) {
    EXPECT_TRUE(refuses(parse_size, text, {"too large"}));
  }
}

TEST(ParseSize, MatchesWideArithmetic) {
  std::mt19937_64 random(1);  // NOLINT(bugprone-random-generator-seed): a failure repeats.
  for (int trial = 0; trial < 20'000; ++trial) {
    const std::uint64_t whole = random() >> (14 + random() % 50);
    const std::uint64_t millionths = random() % 1'000'000;
    const std::uint64_t prefix = random() % 4;
    const std::string text = concat(whole, ".", concat(1'000'000 + millionths).substr(1),
                                    std::string(1, "KMGT"[prefix]));
    const __uint128_t expected =
        ((__uint128_t{whole} * 1'000'000 + millionths) << (10 * (prefix + 1))) / 1'000'000;
    if (expected > kMaxBytes) {
      ASSERT_TRUE(refuses(parse_size, text, {"too large"}));
    } else {
      ASSERT_EQ(parse_size(text), static_cast<std::size_t>(expected)) << text;
    }
  }
}

TEST(ParseDuration, TakesUnitsAndRefusesTheRest) {
  EXPECT_DOUBLE_EQ(parse_duration("30").count(), 30);
  EXPECT_DOUBLE_EQ(parse_duration("30S\r").count(), 30);
  EXPECT_DOUBLE_EQ(parse_duration("500ms").count(), 0.5);
  EXPECT_DOUBLE_EQ(parse_duration("2 min").count(), 120);
  EXPECT_DOUBLE_EQ(parse_duration("1.5h").count(), 5400);
  EXPECT_DOUBLE_EQ(parse_duration("1e-3").count(), 0.001);
  for (const char* text : {"", "s", "-1", "-0", "nan", "inf", "1e999", "1e308h", "3 days", "1s2"}) {
    EXPECT_TRUE(refuses(parse_duration, text, {"is not a duration"}));
  }
}

TEST(ParseSwitch, TakesBothWaysInAnyCase) {
  for (const char* text : {"1", "on", "TRUE", "Yes\r"}) EXPECT_TRUE(parse_switch(text)) << text;
  for (const char* text : {"0", "OFF", "false", " no"}) EXPECT_FALSE(parse_switch(text)) << text;
  EXPECT_TRUE(refuses(parse_switch, "2", {"\"2\"", "on, off"}));
}

TEST(ParseInteger, KeepsToItsRange) {
  const auto parse = [](std::string_view text) { return parse_integer(text, -3, 12); };
  EXPECT_EQ(parse("-3"), -3);
  EXPECT_EQ(parse(" +12\r"), 12);
  for (const char* text : {"-4", "13", "", "+", "+-1", "1.0", "1 2", "99999999999999999999"}) {
    EXPECT_TRUE(refuses(parse, text, {"from -3 to 12"}));
  }
}

template <class Enum>
void expect_names_read_back(Enum last, Enum (*parse)(std::string_view)) {
  for (int number = 0; number <= static_cast<int>(last); ++number) {
    EXPECT_EQ(parse(to_string(static_cast<Enum>(number))), static_cast<Enum>(number));
  }
  EXPECT_EQ(to_string(static_cast<Enum>(static_cast<int>(last) + 1)), "unknown");
}

TEST(Names, ReadBack) {
  expect_names_read_back(DataType::uint64, parse_data_type);
  expect_names_read_back(ReduceOp::bit_xor, parse_reduce_op);
  expect_names_read_back(Algorithm::copy_engine, parse_algorithm);
  EXPECT_EQ(to_string(ErrorCode::peer_lost), "peer_lost");
}

TEST(Names, HaveShortFormsAndListTheChoices) {
  EXPECT_EQ(parse_data_type("BF16"), DataType::bfloat16);
  EXPECT_EQ(parse_data_type("half\r"), DataType::float16);
  EXPECT_EQ(parse_data_type("FP8-E5M2"), DataType::float8_e5m2);
  EXPECT_EQ(parse_reduce_op("Bit-And"), ReduceOp::bit_and);
  EXPECT_EQ(parse_algorithm("Two-Shot"), Algorithm::two_shot);
  EXPECT_TRUE(refuses(parse_data_type, "int16", {"\"int16\"", "float64, float32, float16"}));
  EXPECT_TRUE(refuses(parse_algorithm, "ring", {"automatic, one_shot, two_shot"}));
}

TEST(Names, OfDevices) {
  EXPECT_EQ(to_string(Device::parse(" CPU\r")), "cpu");
  for (const char* text :
       {"", "gpu", "cuda:", "cuda:-1", "cuda:x", "cuda:0:0", "cpu:1", "hip:", "hipp"}) {
    EXPECT_TRUE(refuses(Device::parse, text, {"cpu, cuda or cuda:N"}));
  }
#ifndef __HIP_PLATFORM_AMD__
  for (const char* text : {"hip", "HIP:1"}) {
    EXPECT_TRUE(is_error(error_of([&] { return Device::parse(text); }), ErrorCode::unsupported,
                         {"AMD GPU", "SYMMEM_HIP=OFF"}));
  }
#endif
  for (const char* text : {"", "3b", "3b:00", "0000:3b:00.0.1", "0000:3g:00.0"}) {
    EXPECT_TRUE(refuses(Device::from_pci_address, text, {"is not a PCI address"}));
  }
  for (const char* text : {"ffff:FF:1f.7", "0000ffff:ff:1f.7", "ff:1f.7"}) {
    EXPECT_TRUE(refuses(Device::from_pci_address, text, {"none of the"}));
  }
}

TEST(Errors, QuoteTextSafely) {
  EXPECT_TRUE(refuses(parse_size, "4\n\x1b[2J", {R"("4\x0a\x1b[2J")"}));
  EXPECT_EQ(printable("µs → 𝛼"), "µs → 𝛼");
  // An 8-bit control, alone and in UTF-8; an overlong form, a surrogate, and a cut character.
  EXPECT_EQ(printable("\x9b \xc2\x9b \xc0\xa0 \xed\xa0\x80 \xe2\x86"),
            R"(\x9b \xc2\x9b \xc0\xa0 \xed\xa0\x80 \xe2\x86)");
  const auto error = error_of([] { return parse_size(std::string(100'000, 'x')); });
  ASSERT_TRUE(error);
  EXPECT_LT(std::string_view(error->what()).size(), 200U);
}

}  // namespace
}  // namespace symmem::test
