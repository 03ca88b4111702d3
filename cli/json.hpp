// The commands' JSON formats. docs/reference/formats.md describes them.
#pragma once

#include <span>
#include <string>

#include "bench/report.hpp"
#include "check/check.hpp"
#include "doctor/findings.hpp"
#include "moe/moe.hpp"
#include "top/top.hpp"
#include "tune/survey.hpp"

namespace symmem::cli {

std::string to_json(const Report& report);
std::string to_json(std::span<const Report> cases);
std::string to_json(const MoeReport& report);
std::string to_json(const Findings& findings);
std::string to_json(const Survey& survey);
std::string to_json(const Frame& frame);

std::string to_json_line(std::span<const CheckResult> checks);

}  // namespace symmem::cli
