// Changes one entry of a tuning table, and no other byte of it.
#pragma once

#include <string>

#include "tune/survey.hpp"

namespace symmem::cli {

/// Throws unless `path` is a table that could be rewritten, or a new file that could be made.
void require_writable_table(const std::string& path);

/// Readers see the old file or the new one, and writers at the same time keep each other's entries.
void store_entry(const std::string& path, const Survey& survey, const Thresholds& thresholds);

}  // namespace symmem::cli
