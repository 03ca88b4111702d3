#include "collectives/list.hpp"

#include <array>
#include <string>

#include <symmem/group.hpp>

#include "backend/host/engine.hpp"
#include "base/fail.hpp"
#include "base/text.hpp"
#include "runtime/group.hpp"
#include "runtime/islands/engine.hpp"

namespace symmem {

std::span<const plan::KernelTable* const> kernel_tables() {
#define SYMMEM_ROW(name) &symmem::name::kKernels,
  static constexpr std::array kTables{SYMMEM_FOR_EACH_COLLECTIVE(SYMMEM_ROW)};
#undef SYMMEM_ROW
  return kTables;
}

backend::Recipes<host::Engine> host::recipes() {
#define SYMMEM_ROW(name) &symmem::name::kHostRecipe,
  static constexpr std::array kRecipes{SYMMEM_FOR_EACH_COLLECTIVE(SYMMEM_ROW)};
#undef SYMMEM_ROW
  return kRecipes;
}

backend::Recipes<islands::Engine> islands::recipes() {
#define SYMMEM_ROW(name) &symmem::name::kIslandsRecipe,
  static constexpr std::array kRecipes{SYMMEM_FOR_EACH_COLLECTIVE(SYMMEM_ROW)};
#undef SYMMEM_ROW
  return kRecipes;
}

std::vector<KernelInfo> Group::kernels(std::string_view collective) const {
  const std::string wanted = normalized(collective);
  std::string names;
  for (const plan::KernelTable* table : kernel_tables()) {
    for (const plan::KernelRow& row : table->rows) {
      names += concat(names.empty() ? "" : ", ", row.operation);
      if (to_string(row.operation) != wanted) continue;
      if (!backend::serves(group_->settings().calls, row.operation)) return {};
      return list_kernels(row, group_->engine().target());
    }
  }
  fail(ErrorCode::invalid_argument, "kernels: ", in_quotes(collective),
       " is not a collective; use one of ", names);
}

}  // namespace symmem
