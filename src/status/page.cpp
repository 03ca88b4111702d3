#include "status/page.hpp"

#include <symmem/arithmetic.hpp>

#include "os/memory_file.hpp"

namespace symmem::status {
namespace {

std::size_t whole_pages(std::size_t bytes) { return round_up(bytes, os::page_size()); }

std::size_t body_offset() { return os::page_size(); }

}  // namespace

Page::Page(std::size_t body_bytes)
    : file_(os::create_memory_file(body_offset() + whole_pages(body_bytes), 1, kLabel)),
      mapping_(file_, body_offset() + whole_pages(body_bytes)),
      body_(mapping_.data() + body_offset(), whole_pages(body_bytes)) {}

}  // namespace symmem::status
