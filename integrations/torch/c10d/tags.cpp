#include "c10d/tags.hpp"

#include <charconv>
#include <limits>
#include <string>
#include <string_view>

#include <c10/util/hash.h>

#include "convert.hpp"

namespace symmem::pytorch::distributed {
namespace {

constexpr std::uint32_t kTypeCodes = 100;
constexpr std::uint32_t kFirstListCode = 10;  // Those below are a `Variant`.
constexpr std::uint32_t kListCodes =
    std::numeric_limits<std::uint32_t>::max() / kTypeCodes - kFirstListCode;
constexpr std::uint32_t kMessageCodes = 653;  // The largest prime that leaves a tag 16 bits.

constexpr auto kScalarTypes = static_cast<std::uint32_t>(at::ScalarType::NumOptions);
static_assert(kScalarTypes < kTypeCodes);

std::uint32_t type_code(at::ScalarType type) {
  return find_data_type(type) ? 0 : static_cast<std::uint32_t>(type) + 1;
}

std::uint32_t list_code(at::TensorList tensors, Variant variant) {
  auto digest = static_cast<std::uint64_t>(variant);
  for (const at::Tensor& tensor : tensors) {
    digest = c10::twang_mix64(digest + tensor.numel());
    digest = c10::twang_mix64(digest + static_cast<std::uint64_t>(tensor.scalar_type()));
  }
  return kFirstListCode + digest % kListCodes;
}

std::string explain_rest(std::uint32_t code, bool of_message) {
  if (of_message) return c10::str("tag=", code, " (modulo ", kMessageCodes, ')');
  if (code >= kFirstListCode) return "the length, sizes and dtypes of a list of tensors";
  switch (static_cast<Variant>(code)) {
    case Variant::premul_sum: return "PREMUL_SUM";
    case Variant::sparse_sum: return "the sum of a sparse tensor";
    case Variant::allocation: return "allocate_tensor";
    case Variant::suspension: return "suspend or resume";
    case Variant::plain: break;
  }
  return "an unknown call";
}

std::string explain_tag(std::uint32_t tag, bool of_message) {
  std::string text;
  if (const std::uint32_t type = tag % kTypeCodes; type != 0 && type < kScalarTypes) {
    text = dtype_name(static_cast<at::ScalarType>(type - 1));
  }
  if (tag < kTypeCodes) return text;
  return c10::str(text, text.empty() ? "" : " and ", explain_rest(tag / kTypeCodes, of_message));
}

}  // namespace

std::uint32_t collective_tag(at::TensorList tensors, Variant variant) {
  if (tensors.size() > 1) return list_code(tensors, variant) * kTypeCodes;
  return static_cast<std::uint32_t>(variant) * kTypeCodes +
         (tensors.empty() ? 0 : type_code(tensors.front().scalar_type()));
}

std::uint16_t message_tag(at::ScalarType type, std::int64_t tag) {
  return static_cast<std::uint32_t>(tag) % kMessageCodes * kTypeCodes + type_code(type);
}

Error with_legend(const Error& error) {
  if (error.code() != ErrorCode::mismatch) return error;
  constexpr std::string_view kWord = "tag ";
  const std::string_view report = error.what();
  std::string text(report);
  for (auto start = report.find(kWord); start != std::string_view::npos;
       start = report.find(kWord, start + 1)) {
    std::uint32_t tag = 0;
    std::from_chars(report.data() + start + kWord.size(), report.data() + report.size(), tag);
    if (tag == 0) continue;
    const bool of_message = report.substr(0, start).ends_with("with ");
    text += c10::str("; tag ", tag, " stands for ", explain_tag(tag, of_message));
  }
  return {error.code(), text, error.peer()};
}

}  // namespace symmem::pytorch::distributed
