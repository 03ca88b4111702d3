// Reading and showing a user's text as symmem does, for a program's own options and messages.
// The parsers throw `invalid_argument`, quoting the text and the valid forms.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

#include <symmem/attributes.hpp>
#include <symmem/stream.hpp>

namespace symmem {

/// `4096`, `4k`, `4 KiB`, `1.5MB`. Every suffix is a power of 1024.
SYMMEM_API std::size_t parse_size(std::string_view text);

/// `30`, `30s`, `500ms`, `2 min`, `1h`. A bare number is seconds.
SYMMEM_API Timeout parse_duration(std::string_view text);

/// `1`, `on`, `true`, `yes` and their opposites.
SYMMEM_API bool parse_switch(std::string_view text);

SYMMEM_API std::int64_t parse_integer(std::string_view text, std::int64_t lowest,
                                      std::int64_t highest);

/// A name in the form that symmem compares: trimmed, in lower case, and with `_` for a `-` that
/// joins words.
SYMMEM_API std::string normalized(std::string_view text);

/// With control characters escaped, so that the text cannot break a line or drive a terminal.
SYMMEM_API std::string printable(std::string_view text);

/// Printable, in quotation marks, and cut short if long.
SYMMEM_API std::string in_quotes(std::string_view text);

}  // namespace symmem
