// The links, as text: for each kind of device three matrices, and then what stands out.
#include <fmt/format.h>

#include <algorithm>
#include <functional>
#include <map>
#include <set>

#include <symmem/text.hpp>

#include "doctor/links.hpp"

namespace symmem::cli {
namespace {

using Links = std::vector<Link>;

std::string matrix(const Links& links, std::string_view title,
                   const std::function<std::string(const Link&)>& cell) {
  const auto ranks = static_cast<std::size_t>(links.back().from.rank) + 1;
  std::vector<std::string> labels(ranks);
  std::vector cells(ranks, std::vector<std::string>(ranks, "-"));
  std::size_t width = 6;
  for (const Link& link : links) {
    labels[link.from.rank] = fmt::format("  {} on {}", link.from.rank, link.from.device());
    width = std::max(width, (cells[link.from.rank][link.to.rank] = cell(link)).size());
  }

  std::string text = fmt::format("  {:<16}", title);
  for (std::size_t rank = 0; rank < ranks; ++rank) text += fmt::format("  {:>{}}", rank, width);
  for (std::size_t rank = 0; rank < ranks; ++rank) {
    text += fmt::format("\n  {:<16}", labels[rank]);
    for (const std::string& value : cells[rank]) text += fmt::format("  {:>{}}", value, width);
  }
  return text + "\n";
}

std::string figure(std::optional<double> value, int decimals) {
  return value ? fmt::format("{:.{}f}", *value, decimals) : "?";
}

std::string packets_line(const Links& links) {
  Link total = {};
  std::set<std::string_view> formats;
  for (const Link& link : links) {
    total.packets += link.packets;
    total.torn += link.torn;
    total.lost += link.lost;
    if (link.format != PacketFormat::unknown) formats.insert(to_string(link.format));
  }
  if (formats.empty()) return "";
  return fmt::format("  packets ({}): {} arrived, {} torn, {} lost\n", fmt::join(formats, ", "),
                     total.packets, total.torn, total.lost);
}

/// Why pairs have less than the driver shows, or no peer access. Those with one reason share a
/// line.
std::string fallback_lines(const Links& links) {
  std::map<std::string, std::vector<std::string>> pairs_by_reason;
  for (const Link& link : links) {
    if (link.from.rank > link.to.rank || !link.topology || !link.advertised) continue;
    if (link.topology == link.advertised && link.topology != Topology::host_memory) continue;
    const std::string shown = link.topology == link.advertised
                                  ? ""
                                  : fmt::format(", not {}", to_string(*link.advertised));
    pairs_by_reason[fmt::format("{}{}, since {}", to_string(*link.topology), shown,
                                printable(link.reason.view()))]
        .push_back(fmt::format("{}-{}", link.from.rank, link.to.rank));
  }
  std::string text;
  for (const auto& [reason, pairs] : pairs_by_reason)
    text += fmt::format("  {}: {}\n", fmt::join(pairs, ", "), reason);
  if (!text.empty() && links.size() > 2) text += "  A reason calls a pair's ranks 0 and 1.\n";
  return text;
}

std::string failure_lines(const Links& links) {
  std::string text;
  for (const Link& link : links) {
    if (link.is_sound()) continue;
    std::vector<std::string> faults;
    if (link.torn != 0) faults.push_back(fmt::format("{} torn", link.torn));
    if (link.lost != 0) faults.push_back(fmt::format("{} lost", link.lost));
    if (link.wrong_bytes != 0) faults.push_back(fmt::format("{} wrong bytes", link.wrong_bytes));
    if (!link.failure.view().empty()) faults.push_back(printable(link.failure.view()));
    text += fmt::format("  FAILED from {} to {}: {}\n", link.from.rank, link.to.rank,
                        fmt::join(faults, "; "));
  }
  return text;
}

}  // namespace

std::string_view to_string(PacketFormat format) {
  switch (format) {
    case PacketFormat::whole: return "whole";
    case PacketFormat::halves: return "halves";
    case PacketFormat::signalled: return "signalled";
    case PacketFormat::unknown: break;
  }
  return "";
}

std::string format_links(std::span<const LinkPair> pairs) {
  std::map<DeviceKind, Links> by_kind;
  for (const LinkPair& pair : pairs) {
    for (const Link& link : pair) by_kind[link.from.kind].push_back(link);
  }
  std::string text;
  for (const auto& [kind, links] : by_kind) {
    text += fmt::format("\nlinks between {} ranks, from the row to the column\n",
                        kind == DeviceKind::cpu ? "host" : "GPU");
    if (kind != DeviceKind::cpu) {
      text += matrix(links, "topology", [](const Link& link) {
        return std::string(link.topology ? to_string(*link.topology) : "?");
      });
    }
    text += matrix(links, "latency (us)", [](auto& link) { return figure(link.latency_us, 2); });
    text += matrix(links, "rate (GB/s)", [](auto& link) { return figure(link.rate_gb_s, 1); });
    text += packets_line(links) + fallback_lines(links) + failure_lines(links);
  }
  return text;
}

}  // namespace symmem::cli
