#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <string_view>

#include "backend/user_kernel.hpp"

namespace symmem::runtime {

/// What a rank says of its kernel at set-up.
struct UserKernelRequest {
  std::string_view name;
  std::function<void*()> find_kernel;
  std::size_t argument_bytes;
  bool dependent_launch;
};

/// A kernel of the user's that all ranks of a group have loaded.
struct UserCollective {
  std::unique_ptr<backend::UserKernel> kernel;
  backend::UserKernel::Grid largest;  // That all ranks allow.
  std::uint32_t number;               // Of its name, in every rank's process.
};

}  // namespace symmem::runtime
