#pragma once

#include "backend/gpu/context.hpp"
#include "backend/local.hpp"

namespace symmem::gpu {

backend::LocalWork make_local_work(Context& context, int max_blocks);

/// It takes a `backend::RowCopy`.
const void* copy_rows_kernel();

}  // namespace symmem::gpu
