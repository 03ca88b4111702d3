// Bytes in registers, and the addresses that they come from.
#pragma once

#include <cstddef>
#include <cstdint>

#include <symmem/device/arch/isa.cuh>

namespace symmem::device {

/// Sixteen bytes of elements: the widest load or store.
using Vector = uint4;

/// `std::array` for kernels. It stays in registers as long as every index is a constant.
template <class T, int kCount>
struct Array {
  T values[kCount];

  __device__ T& operator[](int index) { return values[index]; }
  __device__ const T& operator[](int index) const { return values[index]; }
};

/// `count` addresses. `table` is anything that gives one for an index: a `PeerPointer`, or an
/// array.
template <class Table>
struct Places {
  Table table;
  int count;

  __device__ Places(Table addresses, int how_many) : table(addresses), count(how_many) {}
  __device__ auto operator[](int index) const { return table[index]; }
};

template <class To, class From>
__device__ To bit_cast(const From& from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  memcpy(&to, &from, sizeof(To));
  return to;
}

template <class Unit, class T>
__device__ const Unit* as(const T* address) {
  return reinterpret_cast<const Unit*>(address);
}

template <class Unit, class T>
__device__ Unit* as(T* address) {
  return reinterpret_cast<Unit*>(address);
}

/// Enough of an address to tell its alignment.
__device__ inline unsigned low_bits(const void* address) {
  return static_cast<unsigned>(reinterpret_cast<std::uintptr_t>(address));
}

/// Lets the compiler use global loads and stores for an address that it cannot trace.
template <class T>
__device__ T* global(T* address) {
  return detail::isa::global(address);
}

/// A kernel's only parameter, in place. On NVIDIA's GPUs `__grid_constant__` sees to that. On AMD's
/// each thread would otherwise make a copy, as soon as the kernel waits.
using detail::isa::grid_constant;

/// A table of one address.
template <class Pointer>
struct Only {
  Pointer address;

  __device__ Pointer operator[](int /*index*/) const { return address; }
};

template <class Pointer>
__device__ Places<Only<Pointer>> only(Pointer address) {
  return {Only<Pointer>{address}, 1};
}

/// A table of global addresses, all moved by one offset.
template <class T>
struct Shifted {
  std::byte* const* addresses;
  std::size_t offset = 0;

  __device__ T* operator[](int index) const { return global(as<T>(addresses[index] + offset)); }
};

}  // namespace symmem::device
