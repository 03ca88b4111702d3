// The figures as JSON and as a table.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "contenders.hpp"

namespace versus_mpi {

struct Report {
  int ranks;
  int islands;
  bool in_place;
  unsigned seed;
  std::vector<Row> rows = {};
  std::optional<Row> allocation = {};

  [[nodiscard]] bool wrong() const;
};

std::string to_json(const Report& report);
void print_table(const Report& report);

}  // namespace versus_mpi
