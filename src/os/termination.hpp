#pragma once

#include <string_view>

namespace symmem::os {

/// Lets `last_words` run, on a library thread, before SIGTERM or SIGINT ends the process. It gets
/// the signal's name. A signal that the program handles or ignores, now or later, is left to it.
/// A second signal does not wait. Call it once in a process.
void before_termination(void (*last_words)(std::string_view signal));

}  // namespace symmem::os
