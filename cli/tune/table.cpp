#include "tune/table.hpp"

#include <fcntl.h>
#include <sys/file.h>

#include <filesystem>

#include "destination.hpp"
#include "open_file.hpp"

namespace symmem::cli {
namespace {

/// A file that is missing or empty counts as a table with no entries.
TuningTable current_table(const std::string& path) {
  namespace fs = std::filesystem;
  const bool blank = !fs::exists(path) || (fs::is_regular_file(path) && fs::is_empty(path));
  return blank ? TuningTable() : TuningTable::read(path);
}

}  // namespace

void require_writable_table(const std::string& path) {
  current_table(path);
  const Destination trial(path);
}

void store_entry(const std::string& path, const Survey& survey, const Thresholds& thresholds) {
  // The lock is the folder's, since the file is replaced. Not every file system has such locks.
  const Destination file(path);
  const OpenFile folder(::open(file.target().parent_path().c_str(), O_RDONLY | O_CLOEXEC));
  ::flock(folder.descriptor, LOCK_EX);

  TuningTable table = current_table(path);
  table.set(survey.tuning.key, thresholds,
            "Measured by symmem " SYMMEM_VERSION ": " + survey.workload);
  file.write(table.text());
}

}  // namespace symmem::cli
