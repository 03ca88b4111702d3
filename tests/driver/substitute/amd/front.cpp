// The substitute as HIP's runtime: the model's calls, in HIP's forms.

#include <gtest/gtest.h>

#include <type_traits>
#include <utility>

#include "driver/substitute/amd/calls.hpp"

namespace symmem::substitute {
namespace hip {
namespace {

/// Runs `call` in the context of the thread's current device, and keeps its error for the thread.
hipError_t pass_hip_gate(const char* name, const std::function<hipError_t()>& call) {
  ThreadState& thread = this_thread();
  if (std::exchange(thread.last_error, hipSuccess) != hipSuccess)
    ADD_FAILURE() << name << ": the program's hipGetLastError would find an earlier call's error";
  thread.last_error = pass_gate(name, [&] {
    if (state().processes.at(thread.process).gpus.empty()) return call();
    CUctx_st& context = context_of(thread.device);
    context.process = thread.process;
    context.gpu = gpu_of(thread.device);
    thread.contexts = {&context};
    return call();
  });
  thread.contexts.clear();
  return thread.last_error;
}

hipError_t get_last_error() { return std::exchange(this_thread().last_error, hipSuccess); }

/// The model takes an address as a number.
template <class Parameter, class Argument>
Parameter for_model(Argument argument) {
  if constexpr (std::is_convertible_v<Argument, Parameter>) {
    return static_cast<Parameter>(argument);
  } else {
    return reinterpret_cast<Parameter>(argument);
  }
}

template <class Signature, auto Function>
struct Gate;

template <class... Arguments, class... Parameters, hipError_t (*Function)(Parameters...)>
struct Gate<hipError_t(Arguments...), Function> {
  static inline const char* name = nullptr;

  static hipError_t call(Arguments... arguments) {
    return pass_hip_gate(name, [&] { return Function(for_model<Parameters>(arguments)...); });
  }

  static void* named(const char* member) {
    name = member;
    return reinterpret_cast<void*>(&call);
  }
};

// A member's name finds the call of calls.hpp if there is one, and else the model's.
const std::map<std::string_view, void*>& table() {
#define SYMMEM_LIST(member, call, signature) {#call, Gate<signature, &(member)>::named(#member)},
  static const std::map<std::string_view, void*> calls{
      {"hipGetErrorName", reinterpret_cast<void*>(&::hipGetErrorName)},
      {"hipGetLastError", reinterpret_cast<void*>(&get_last_error)},
      SYMMEM_PLAIN(SYMMEM_LIST, cuStreamBeginCapture, hipStreamBeginCapture)  //
      SYMMEM_PLAIN(SYMMEM_LIST, cuStreamEndCapture, hipStreamEndCapture)      //
      SYMMEM_PLAIN(SYMMEM_LIST, cuGraphDestroy, hipGraphDestroy)              //
      SYMMEM_DRIVER_CALLS(SYMMEM_LIST)};
#undef SYMMEM_LIST
  return calls;
}

}  // namespace
}  // namespace hip

void* lookup(const char* name) {
  const std::string hip_name = spelling(name);
  return hip::table().at(hip_name);
}

std::string spelling(std::string_view name) {
#define SYMMEM_PAIR(member, call, signature) {#member, #call},
  static const std::map<std::string_view, std::string_view> names{
      {"CUDA_ERROR_OUT_OF_MEMORY", "hipErrorOutOfMemory"},
      {"CUDA_ERROR_UNKNOWN", "hipErrorUnknown"},
      {"cuStreamBeginCapture", "hipStreamBeginCapture"},
      {"cuStreamEndCapture", "hipStreamEndCapture"},
      {"cuGraphDestroy", "hipGraphDestroy"},
      SYMMEM_DRIVER_CALLS(SYMMEM_PAIR)};
#undef SYMMEM_PAIR
  return std::string(name.starts_with("hip") ? name : names.at(name));
}

float switch_sum(const float* /*address*/) { throw Breach{"AMD GPUs have no multicast"}; }

}  // namespace symmem::substitute
