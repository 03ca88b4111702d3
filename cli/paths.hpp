// `symmem paths`: where the installation that holds this command keeps what other builds need.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>

namespace symmem::cli {

/// The names of the parts, for a message.
std::string list_parts();

/// A line for each part that is installed, with its name and path.
std::string format_paths();

/// A line with one part's path alone. Throws if it is not installed.
std::string format_path(std::string_view name);

/// The folder of the Python benchmarks, which need not exist.
std::filesystem::path benchmarks_folder();

}  // namespace symmem::cli
