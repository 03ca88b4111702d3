// The part of list.cpp that only a build with a GPU back end has.
#include <array>

#include "backend/gpu/engine.hpp"
#include "collectives/list.hpp"

namespace symmem {

backend::Recipes<gpu::Engine> gpu::recipes() {
#define SYMMEM_ROW(name) &symmem::name::kGpuRecipe,
  static constexpr std::array kRecipes{SYMMEM_FOR_EACH_COLLECTIVE(SYMMEM_ROW)};
#undef SYMMEM_ROW
  return kRecipes;
}

}  // namespace symmem
