#include "report.hpp"

#include <fmt/core.h>
#include <mpi.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <nlohmann/json.hpp>
#include <sstream>
#include <thread>

namespace versus_mpi {
namespace {

using Json = nlohmann::ordered_json;

constexpr int kVersion = 1;  // Changes when a field is removed or changes its meaning.

std::string mpi_library() {
  std::array<char, MPI_MAX_LIBRARY_VERSION_STRING> text{};
  int length = 0;
  MPI_Get_library_version(text.data(), &length);
  const std::string whole = text.data();
  std::string name;
  std::istringstream words(whole.substr(0, whole.find_first_of(",\n")));
  for (std::string word; words >> word;) {
    if (word != "Version:") name += (name.empty() ? "" : " ") + word;  // As MPICH has it.
  }
  return name;
}

std::string size_label(std::size_t bytes) {
  if (bytes % (1 << 20) == 0) return fmt::format("{} MiB", bytes >> 20);
  if (bytes % (1 << 10) == 0) return fmt::format("{} KiB", bytes >> 10);
  return fmt::format("{} B", bytes);
}

Json describe(const Row& row, const Result& result) {
  const bool ours = &result != &row.results.front();
  return {{"bytes", row.bytes},
          {"contender", result.name},
          {"ours", ours},
          {"algorithm", !result.algorithm.empty() ? Json(result.algorithm) : Json()},
          {"time_us", result.time.median},
          {"spread_us",
           {{"min", result.time.least},
            {"p25", result.time.lower_quartile},
            {"p75", result.time.upper_quartile},
            {"max", result.time.most}}},
          {"calls", result.calls},
          {"speedup", ours ? Json(row.speedup(result)) : Json()},
          {"wrong_calls", result.wrong_calls}};
}

std::string cell(const Row& row, const Result& result) {
  if (result.wrong_calls != 0) return "WRONG";
  if (&result == &row.results.front()) return fmt::format("{:.2f}", result.time.median);
  return fmt::format("{:.2f} {:5.2f}x", result.time.median, row.speedup(result));
}

double geometric_mean(const std::vector<Row>& rows, std::size_t column) {
  double logarithms = 0;
  for (const Row& row : rows) logarithms += std::log(row.speedup(row.results[column]));
  return std::exp(logarithms / static_cast<double>(rows.size()));
}

}  // namespace

bool Report::wrong() const {
  const auto has_wrong = [](const Row& row) {
    return std::ranges::any_of(row.results, &Result::wrong_calls);
  };
  return std::ranges::any_of(rows, has_wrong) || (allocation && has_wrong(*allocation));
}

std::string to_json(const Report& report) {
  const symmem::Device cpu = symmem::Device::cpu();
  const symmem::DeviceProperties& host = cpu.properties();
  Json json = {
      {"format", "symmem-versus-mpi"},
      {"version", kVersion},
      {"method", kMethod},
      {"ranks", report.ranks},
      {"islands", report.islands},
      {"in_place", report.in_place},
      {"seed", report.seed},
      {"hardware",
       {{"cpu", host.name},
        {"architecture", host.architecture},
        {"processors", std::thread::hardware_concurrency()},
        {"processors_per_rank", host.processors}}},
      {"versions", {{"symmem", SYMMEM_VERSION}, {"mpi", mpi_library()}, {"compiler", __VERSION__}}},
  };
  for (const Row& row : report.rows) {
    for (const Result& result : row.results) json["results"].push_back(describe(row, result));
  }
  if (const auto& row = report.allocation) {
    for (const Result& result : row->results) json["allocation"].push_back(describe(*row, result));
  }
  return json.dump(1) + "\n";
}

void print_table(const Report& report) {
  const std::vector<Result>& columns = report.rows.front().results;
  fmt::print("{} ranks{} on {}, {}, {}\n", report.ranks,
             report.islands > 1 ? fmt::format(" in {} islands", report.islands) : "",
             symmem::Device::cpu().properties().name, mpi_library(),
             report.in_place ? "in place" : "out of place");
  fmt::print("Microseconds a sum, and speed-up over MPI's fp32 sum of as many bytes.\n{:14}", "");
  for (const Result& result : columns) fmt::print("{:>18}", result.name);
  for (const Row& row : report.rows) {
    fmt::print("\n{:>14}", size_label(row.bytes));
    for (const Result& result : row.results) fmt::print("{:>18}", cell(row, result));
  }
  fmt::print("\n{:<32}", "geometric mean");
  for (std::size_t column = 1; column < columns.size(); ++column) {
    fmt::print("{:17.2f}x", geometric_mean(report.rows, column));
  }
  fmt::print("\n");
  if (const auto& row = report.allocation) {
    fmt::print("Microseconds to allocate and map {}: MPI's shared window {}, symmem {}\n",
               size_label(row->bytes), cell(*row, row->results[0]), cell(*row, row->results[1]));
  }
}

}  // namespace versus_mpi
