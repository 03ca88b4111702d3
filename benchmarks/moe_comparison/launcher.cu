// Starts FlashInfer's MoE all-to-all through its own launch functions, unmodified, on memory that
// symmem has mapped. flashinfer.py mirrors the struct and calls the functions at the end, which
// return null or an error's text.

#include <cstddef>
#include <cstdint>
#include <exception>
#include <string>

#include <tensorrt_llm/kernels/moe/communication/moeAlltoAllKernels.h>

namespace peers {

namespace moe = tensorrt_llm::kernels::moe_comm;

constexpr int kMaxRanks = 8;
constexpr int kElementBytes = 2;

/// Its kernels trap after this long, and would otherwise wait for five minutes.
constexpr std::int64_t kTimeoutCycles = 10 * moe::kAssumedClockHz;

/// Every rank's copy starts zeroed.
struct State {
  alignas(128) std::uint32_t round;
  alignas(128) int tokens_done;
  alignas(128) int sent[kMaxRanks];
  alignas(128) int received[2 * kMaxRanks];
  alignas(128) std::uint32_t dispatched[kMaxRanks];
  alignas(128) std::uint32_t combined[kMaxRanks];
};

struct Exchange {
  int rank;
  int ranks;
  int experts;
  int top_k;
  int hidden;
  int tokens;  // Of each rank.
  int dependent_launch;
  State* states[kMaxRanks];
  std::uint8_t* rows[kMaxRanks];  // Ranks x tokens. Dispatch fills them, and combine reads them.
  std::int32_t* row_ids[kMaxRanks];
  float* row_weights[kMaxRanks];
  int* target_ranks;  // Tokens x top-k, as are the next three.
  int* target_indices;
  const std::int32_t* ids;
  const float* weights;  // May be null.
  const void* input;
  void* output;
  cudaStream_t stream;
};

/// What the parameters of dispatch and of combine have in common.
template <class Parameters>
Parameters parameters_of(const Exchange& exchange) {
  Parameters parameters{};
  parameters.ep_size = exchange.ranks;
  parameters.ep_rank = exchange.rank;
  parameters.local_num_tokens = parameters.max_tokens_per_rank = exchange.tokens;
  parameters.top_k = exchange.top_k;
  parameters.flag_val = &exchange.states[exchange.rank]->round;
  parameters.topk_target_ranks = exchange.target_ranks;
  parameters.topk_target_indices = exchange.target_indices;
  parameters.timeout_cycles = kTimeoutCycles;
  parameters.enable_pdl = exchange.dependent_launch != 0;
  parameters.stream = exchange.stream;
  return parameters;
}

void dispatch(const Exchange& exchange) {
  auto parameters = parameters_of<moe::MoeA2ADispatchParams>(exchange);
  parameters.num_experts = exchange.experts;
  parameters.token_selected_experts = exchange.ids;
  parameters.num_payloads = exchange.weights != nullptr ? 3 : 2;
  parameters.payloads[0] = {exchange.input, kElementBytes, exchange.hidden};
  parameters.payloads[1] = {exchange.ids, sizeof(std::int32_t), exchange.top_k};
  parameters.payloads[2] = {exchange.weights, sizeof(float), exchange.top_k};
  parameters.local_token_counter = &exchange.states[exchange.rank]->tokens_done;
  parameters.send_counters = exchange.states[exchange.rank]->sent;
  for (int rank = 0; rank < exchange.ranks; ++rank) {
    parameters.recv_counters[rank] = exchange.states[rank]->received;
    parameters.completion_flags[rank] = exchange.states[rank]->dispatched;
    parameters.recv_buffers[rank][0] = exchange.rows[rank];
    parameters.recv_buffers[rank][1] = exchange.row_ids[rank];
    parameters.recv_buffers[rank][2] = exchange.row_weights[rank];
  }
  moe::moe_a2a_prepare_dispatch_launch(parameters);
  moe::moe_a2a_dispatch_launch(parameters);
}

/// Gives the rows that got no token ids of -1.
void mark_empty_rows(const Exchange& exchange) {
  State& state = *exchange.states[exchange.rank];
  moe::moe_a2a_sanitize_expert_ids_launch(
      exchange.row_ids[exchange.rank], state.received, &state.round, -1, exchange.ranks,
      exchange.tokens, exchange.top_k, exchange.stream, exchange.dependent_launch != 0);
}

/// Unless `sums` are this rank's `rows`, its first kernel copies them there.
void combine(const Exchange& exchange, const void* sums) {
  auto parameters = parameters_of<moe::MoeA2ACombineParams>(exchange);
  parameters.source_payload = sums;
  parameters.source_stride_per_token = parameters.workspace_stride_per_token =
      parameters.wire_bytes_per_token = parameters.reduce_stride_per_token =
          exchange.hidden * kElementBytes;
  parameters.prepare_num_tokens =
      sums == exchange.rows[exchange.rank] ? 0 : exchange.ranks * exchange.tokens;
  parameters.output_data = exchange.output;
  parameters.elements_per_token = exchange.hidden;
  parameters.dtype = tensorrt_llm::DataType::kBF16;
  parameters.recv_counters = exchange.states[exchange.rank]->received;
  for (int rank = 0; rank < exchange.ranks; ++rank) {
    parameters.completion_flags[rank] = exchange.states[rank]->combined;
    parameters.combine_input_buffers[rank] = exchange.rows[rank];
  }
  moe::moe_a2a_prepare_combine_launch(parameters);
  moe::moe_a2a_combine_launch(parameters);
}

template <class Work>
const char* error_of(Work work) {
  static std::string text;
  try {
    work();
    return nullptr;
  } catch (const std::exception& error) {
    text = error.what();
    return text.c_str();
  }
}

}  // namespace peers

extern "C" {

const char* peers_flashinfer_version() { return PEERS_FLASHINFER_VERSION; }

std::size_t peers_state_bytes() { return sizeof(peers::State); }

const char* peers_dispatch(const peers::Exchange* exchange) {
  return peers::error_of([&] { peers::dispatch(*exchange); });
}

const char* peers_mark_empty_rows(const peers::Exchange* exchange) {
  return peers::error_of([&] { peers::mark_empty_rows(*exchange); });
}

const char* peers_combine(const peers::Exchange* exchange, const void* sums) {
  return peers::error_of([&] { peers::combine(*exchange, sums); });
}
}
