// Times symmem's host all-reduce beside MPI_Allreduce, and checks every result.
//
//     mpirun -n 8 symmem-versus-mpi --json out.json
#include <mpi.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <exception>
#include <iostream>
#include <optional>
#include <string>
#include <vector>

#include <symmem/mpi.hpp>

#include "destination.hpp"
#include "mpi_comparison/contenders.hpp"
#include "mpi_comparison/report.hpp"

namespace versus_mpi {
namespace {

using symmem::DataType;

struct Options {
  std::vector<std::size_t> sizes = {8, 1 << 10, 16 << 10, 256 << 10, 4 << 20, 64 << 20};
  std::size_t calls = 3000;
  unsigned seed = 1;
  std::size_t allocate = 0;
  bool bf16 = false;
  bool in_place = false;
  std::string json;
};

void describe_options(CLI::App& app, Options& options) {
  const auto whole_floats = [](const std::string& text) {
    return std::stoull(text) % sizeof(float) == 0 ? "" : text + " is not a multiple of 4 bytes";
  };
  app.add_option("--sizes", options.sizes, "Bytes a rank, such as 8,16KiB,4M")
      ->delimiter(',')
      ->transform(CLI::AsSizeValue(/*kb_is_1000=*/false))
      ->check(CLI::Range(std::size_t{4}, std::size_t{4} << 30))
      ->check(whole_floats);
  app.add_option("--calls", options.calls, "Timed calls at small sizes")
      ->check(CLI::Range(1, 1'000'000));
  app.add_option("--allocate", options.allocate, "Also time allocating a buffer of this size")
      ->transform(CLI::AsSizeValue(/*kb_is_1000=*/false))
      ->check(CLI::Range(std::size_t{1}, std::size_t{4} << 30));
  app.add_option("--seed", options.seed, "Of the random data");
  app.add_flag("--bf16", options.bf16, "Also time symmem on bf16, which MPI lacks");
  app.add_flag("--in-place", options.in_place, "Every contender sums in place");
  app.add_option("--json", options.json, "Where rank 0 writes all figures");
}

/// Input and output in the two halves of `memory`, or both in the first.
struct Operands {
  Operands(std::span<std::byte> memory, bool in_place)
      : input(memory.first(memory.size() / 2)),
        output(in_place ? input : memory.last(memory.size() / 2)) {}

  std::span<std::byte> input;
  std::span<std::byte> output;
};

Contender mpi(Operands on) {
  return {"MPI", DataType::float32, on.input, on.output, [on](std::size_t count) {
            MPI_Allreduce(on.input.data() == on.output.data() ? MPI_IN_PLACE : on.input.data(),
                          on.output.data(), static_cast<int>(count), MPI_FLOAT, MPI_SUM,
                          MPI_COMM_WORLD);
            return std::string_view();
          }};
}

Contender ours(std::string name, symmem::Group& group, DataType type, Operands on) {
  return {std::move(name), type, on.input, on.output, [&group, type, on](std::size_t count) {
            return to_string(
                group.all_reduce({on.input.data(), count, type}, {on.output.data(), count, type}));
          }};
}

int count_islands(const symmem::Group& group) {
  int leaders = group.island().front() == group.rank() ? 1 : 0;
  MPI_Allreduce(MPI_IN_PLACE, &leaders, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
  return leaders;
}

Report run(symmem::Group& group, const Options& options) {
  const std::size_t capacity = 2 * std::ranges::max(options.sizes);
  const symmem::Buffer buffer = group.allocate(capacity);
  std::vector<std::byte> heap(capacity);
  const Operands symmetric(buffer.local().host(), options.in_place);
  const Operands ordinary(heap, options.in_place);

  std::vector contenders{mpi(ordinary), ours("symmetric", group, DataType::float32, symmetric),
                         ours("ordinary", group, DataType::float32, ordinary)};
  if (options.bf16) {
    contenders.push_back(ours("symmetric bf16", group, DataType::bfloat16, symmetric));
    contenders.push_back(ours("ordinary bf16", group, DataType::bfloat16, ordinary));
  }

  Report report{group.size(), count_islands(group), options.in_place, options.seed};
  for (const std::size_t bytes : options.sizes) {
    report.rows.push_back(measure(group, contenders, bytes, options.calls, options.seed));
  }
  if (options.allocate != 0) report.allocation = measure_allocation(group, options.allocate);
  return report;
}

void publish(const Report& report, const std::optional<symmem::cli::Destination>& json) {
  print_table(report);
  std::fflush(stdout);
  if (json) json->write(to_json(report));
}

int run_rank(int argc, char** argv) {
  int rank = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);

  Options options;
  CLI::App app("Times symmem's host all-reduce beside MPI_Allreduce. Start it with mpirun.");
  describe_options(app, options);
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return rank == 0 ? app.exit(error) : error.get_exit_code();
  }

  std::optional<symmem::cli::Destination> json;
  if (rank == 0 && !options.json.empty()) json.emplace(options.json);

  symmem::Group group =
      symmem::Group::from_network(symmem::Device::cpu(), symmem::mpi::network(MPI_COMM_WORLD));
  const Report report = run(group, options);
  if (rank == 0) publish(report, json);
  return report.wrong() ? EXIT_FAILURE : EXIT_SUCCESS;
}

}  // namespace
}  // namespace versus_mpi

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  int status = EXIT_FAILURE;
  try {
    status = versus_mpi::run_rank(argc, argv);
  } catch (const std::exception& error) {
    std::cerr << "symmem-versus-mpi: " << error.what() << '\n';
    MPI_Abort(MPI_COMM_WORLD, EXIT_FAILURE);
  }
  MPI_Finalize();
  return status;
}
