target_sources(symmem_objects PRIVATE
  engine.cpp
  lockstep.cpp
  posts.cpp
  signals.cpp
  waiter.cpp
  simd/baseline.cpp
  simd/loops.cpp)

if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  target_sources(symmem_objects PRIVATE simd/avx2.cpp simd/avx512.cpp)
  set_source_files_properties(simd/avx2.cpp TARGET_DIRECTORY symmem_objects
    PROPERTIES COMPILE_OPTIONS "-mavx2;-mf16c;-mprfchw")
  set_source_files_properties(simd/avx512.cpp TARGET_DIRECTORY symmem_objects
    PROPERTIES COMPILE_OPTIONS "-mavx512bw;-mavx512dq;-mavx512vl;-mprfchw")
endif()
