#include "run/environment.hpp"

#include <arpa/inet.h>
#include <netinet/in.h>
#include <sys/random.h>
#include <sys/socket.h>

#include <cstdint>
#include <cstdlib>

#include "console.hpp"
#include "open_file.hpp"
#include "run/process.hpp"

namespace symmem::cli {
namespace {

template <class Value>
void set(const char* name, const Value& value) {
  check(::setenv(name, fmt::to_string(value).c_str(), 1), name);
}

/// symmem needs no port, but PyTorch's store does.
int free_port() {
  const OpenFile socket(check(::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0), "socket"));
  sockaddr_in address{};
  address.sin_family = AF_INET;
  socklen_t length = sizeof(address);
  auto* generic = reinterpret_cast<sockaddr*>(&address);
  check(::bind(socket.descriptor, generic, length), "cannot find a free port");
  check(::getsockname(socket.descriptor, generic, &length), "getsockname");
  return ntohs(address.sin_port);
}

std::uint64_t random_number() {
  std::uint64_t number = 0;
  check(static_cast<int>(::getrandom(&number, sizeof(number), 0)), "getrandom");
  return number;
}

}  // namespace

void describe_job(int ranks) {
  for (const char* name : {"WORLD_SIZE", "LOCAL_WORLD_SIZE", "ROLE_WORLD_SIZE"}) set(name, ranks);
  set("GROUP_RANK", 0);
  set("GROUP_WORLD_SIZE", 1);
  set("ROLE_NAME", "default");
  set("MASTER_ADDR", "127.0.0.1");
  set("MASTER_PORT", free_port());
  set("TORCHELASTIC_RUN_ID", fmt::format("symmem-{}", random_number()));
  set("TORCHELASTIC_RESTART_COUNT", 0);
  set("TORCHELASTIC_MAX_RESTARTS", 0);
  set("TORCHELASTIC_USE_AGENT_STORE", "False");  // Rank 0 serves the store.
  if (ranks > 1 && variable_or("OMP_NUM_THREADS").empty()) set("OMP_NUM_THREADS", 1);
}

void describe_rank(int rank) {
  for (const char* name : {"RANK", "LOCAL_RANK", "ROLE_RANK"}) set(name, rank);
}

void ask_for_drop_in() { set("SYMMEM_TORCH_DROP_IN", "on"); }

std::string variable_or(const char* name, const std::string& fallback) {
  const char* value = std::getenv(name);
  return value != nullptr && value[0] != 0 ? value : fallback;
}

}  // namespace symmem::cli
