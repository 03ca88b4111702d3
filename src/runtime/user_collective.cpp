// Sets up a kernel of the user's as a collective, and checks each launch of it.
#include "runtime/user_collective.hpp"

#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include <symmem/collective.hpp>
#include <symmem/device/arch/parameters.hpp>

#include "base/fail.hpp"
#include "base/log.hpp"
#include "base/text.hpp"
#include "plan/user_names.hpp"
#include "runtime/calls/builder.hpp"
#include "runtime/group.hpp"

namespace symmem {
namespace runtime {
namespace {

using UserGrid = backend::UserKernel::Grid;

constexpr int kWarpThreads = arch::kWarpSize;

/// The answer is the same on all ranks, so it needs no phase of set-up.
void require_user_kernels(const Group& group, std::string_view call) {
  const plan::Backend backend = group.engine().target().backend;
  if (backend == plan::Backend::islands) {
    fail(ErrorCode::unsupported, call,
         ": a kernel cannot reach across the network; split the group into its islands");
  }
  if (backend == plan::Backend::host) {
    fail(ErrorCode::unsupported, call, ": a kernel needs a CUDA device, but this group is on cpu");
  }
  if (group.settings().calls == Calls::messages) {
    fail(ErrorCode::unsupported, call,
         ": this group is only for messages, as GroupOptions::calls says; use a group for all "
         "calls");
  }
}

std::unique_ptr<backend::UserKernel> load_checked(const Group& group,
                                                  const UserKernelRequest& request) {
  const std::string_view name = request.name;
  require(!name.empty() && name.size() <= plan::kLongestUserName && printable(name) == name,
          "the name must be 1 to ", plan::kLongestUserName, " bytes of printable text");
  require(static_cast<bool>(request.find_kernel), "find_kernel is empty");
  group.device().require_no_capture("set-up");

  auto kernel = group.engine().load_user_kernel(request.find_kernel(), request.dependent_launch);
  const std::size_t known = kernel->argument_bytes();
  require(known == 0 || known == request.argument_bytes, "the kernel's parameter has ", known,
          " bytes, not ", request.argument_bytes);
  require(request.argument_bytes >= sizeof(GroupHandle),
          "the kernel's parameter is too small to begin with a GroupHandle");
  require(kernel->largest().threads >= group.size(), "a block needs a thread for each of ",
          group.size(), " ranks, in whole warps, but the kernel allows ",
          kernel->largest().threads);
  return kernel;
}

/// Collective. Finds a number that stands for `name`, and no other, in every rank's process.
std::uint32_t agree_on_number(bootstrap::Team& team, std::string_view call, std::string_view name) {
  for (std::uint32_t attempt = 0; attempt < plan::kMaxUserNames; ++attempt) {
    const std::uint32_t number = plan::propose_number(name, attempt);
    const std::vector<int> claimed =
        team.gather_values(call, [&] { return plan::claim_number(number, name) ? 1 : 0; });
    if (std::ranges::count(claimed, 1) == team.size()) return number;
  }
  fail(ErrorCode::invalid_argument, call, ": a process can have ", plan::kMaxUserNames,
       " names of collectives, and all are in use");
}

UserGrid choose_grid(const UserCollective& collective, const LaunchOptions& options,
                     std::size_t bytes, int ranks) {
  const UserGrid& largest = collective.largest;
  const UserGrid suited = collective.kernel->spread(bytes);
  const int blocks = options.blocks != 0 ? options.blocks : suited.blocks;
  const int threads =
      options.threads != 0 ? options.threads : std::min(suited.threads, largest.threads);
  require(blocks > 0 && blocks <= largest.blocks, "blocks is ", blocks,
          ", but the group's SM budget allows 1 to ", largest.blocks);
  require(threads % kWarpThreads == 0 && threads >= ranks && threads <= largest.threads,
          "threads is ", threads, ", but must be a multiple of ", kWarpThreads, " from ",
          round_up(ranks, kWarpThreads), " to ", largest.threads);
  require(std::cmp_less_equal(options.shared_bytes, largest.shared_bytes), "shared_bytes is ",
          options.shared_bytes, ", but the kernel has room for ", largest.shared_bytes);
  return {blocks, threads, static_cast<int>(options.shared_bytes)};
}

/// The spans of one launch, checked and located. It keeps their buffers until the kernel is queued.
class UserOperands {
 public:
  UserOperands(const CallBuilder& builder, std::span<const SpanArgument> spans) {
    require(spans.size() <= kMaxSpans, spans.size(), " spans are past the limit of ", kMaxSpans);
    for (const auto& [span, written] : spans) {
      const std::size_t index = count_++;
      const Region& region = regions_.at(index) = Region::checked(span, kNames.at(index));
      operands_.at(index) = locate(builder, region, pins_.at(index));
      offered_.at(index) = region.bytes;
      for (std::size_t other = 0; other < index; ++other) {
        if (written || spans[other].written) separate(other, index);
      }
    }
  }

  /// The default one if there is none.
  [[nodiscard]] const Region& first() const { return regions_.front(); }
  [[nodiscard]] std::span<Operand> all() { return {operands_.data(), count_}; }
  [[nodiscard]] std::span<const std::size_t> offered() const { return {offered_.data(), count_}; }

 private:
  static constexpr std::array<std::string_view, kMaxSpans> kNames{
      "span 0", "span 1", "span 2",  "span 3",  "span 4",  "span 5",  "span 6",  "span 7",
      "span 8", "span 9", "span 10", "span 11", "span 12", "span 13", "span 14", "span 15"};

  static Operand locate(const CallBuilder& builder, const Region& region,
                        std::shared_ptr<const Buffer>& pin) {
    if (region.bytes == 0) return {region.data};
    Location location = builder.group.locate(region.data, region.bytes);
    pin = std::move(location.pin);
    if (location.operand.buffer != 0) return location.operand;
    return {builder.address(region)};
  }

  /// If the two overlap, a peer that used one in place would race with this rank's use of the
  /// other.
  void separate(std::size_t earlier, std::size_t later) {
    const Region& a = regions_.at(earlier);
    const Region& b = regions_.at(later);
    if (!a.overlaps(b)) return;
    const std::size_t extent = larger(a.end(), b.end()) - smaller(a.begin(), b.begin());
    require(extent == larger(a.bytes, b.bytes), b.name, " partly overlaps ", a.name,
            ": to work in place, the smaller must lie within the larger");
    for (const std::size_t index : {earlier, later}) {
      operands_.at(index) = as_ordinary(operands_.at(index));
      offered_.at(index) = 0;
    }
  }

  std::size_t count_ = 0;
  std::array<Region, kMaxSpans> regions_;
  std::array<Operand, kMaxSpans> operands_;
  std::array<std::size_t, kMaxSpans> offered_{};  // The bytes that peers may use in place.
  std::array<std::shared_ptr<const Buffer>, kMaxSpans> pins_;
};

}  // namespace

UserCollective Group::load_collective(const UserKernelRequest& request) {
  const std::string call = concat("Collective(", printable(request.name), ")");
  require_user_kernels(*this, call);

  const SetUpCall set_up(*this);
  UserCollective collective{};
  const std::vector<UserGrid> limits = team().gather_values(call, [&] {
    try {
      collective.kernel = load_checked(*this, request);
    } catch (const Error& error) {
      fail(error.code(), call, ": ", error.what());
    }
    return collective.largest = collective.kernel->largest();
  });
  UserGrid& largest = collective.largest;
  for (const UserGrid& limit : limits) {
    largest.threads = std::min(largest.threads, limit.threads);
    largest.shared_bytes = std::min(largest.shared_bytes, limit.shared_bytes);
  }
  collective.number = agree_on_number(team(), call, request.name);
  log(settings(), LogLevel::setup, member(), ": ", call, ": up to ", largest.blocks, " blocks of ",
      largest.threads, " threads");
  return collective;
}

}  // namespace runtime

AnyCollective::AnyCollective(Group group, std::string_view name,
                             const std::function<void*()>& find_kernel, std::size_t argument_bytes,
                             const CollectiveOptions& options)
    : group_(std::move(group)) {
  runtime::Group& owner = runtime::Group::of(group_);
  collective_ = std::make_shared<runtime::UserCollective>(owner.perform([&] {
    return owner.load_collective({name, find_kernel, argument_bytes, options.dependent_launch});
  }));
}

void AnyCollective::launch(const LaunchOptions& options, std::span<const SpanArgument> spans,
                           const MakeArguments& make_arguments) {
  using runtime::CallBuilder;
  const std::uint32_t number = collective_->number;
  CallBuilder::perform(
      group_, plan::Operation::user_collective, options, [&](CallBuilder& builder) {
        plan::Signature& signature = builder.call.signature;
        signature.detail = plan::UserDetail{.number = number}.pack();  // Names the errors below.
        runtime::UserOperands operands(builder, spans);
        builder.elements(options.count.value_or(operands.first().count), operands.first().type);
        const runtime::UserGrid grid = runtime::choose_grid(
            *collective_, options, signature.count * size_of(signature.type), builder.size);
        signature.detail = plan::UserDetail{number, grid.blocks, grid.threads}.pack();

        require(static_cast<bool>(make_arguments), "make_arguments is empty");
        builder.record(operands.all(), operands.offered());
        GroupHandle& arguments = make_arguments(operands.all());
        builder.submit();
        builder.group.note_user_collective(number);
        collective_->kernel->launch(builder.call, grid, arguments);
      });
}

int AnyCollective::max_blocks() const noexcept { return collective_->largest.blocks; }
int AnyCollective::max_threads() const noexcept { return collective_->largest.threads; }

std::size_t AnyCollective::max_shared_bytes() const noexcept {
  return static_cast<std::size_t>(collective_->largest.shared_bytes);
}

}  // namespace symmem
