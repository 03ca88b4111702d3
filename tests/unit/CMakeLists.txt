symmem_add_test(unit INTERNAL LABELS host sanitize emulate
  SOURCES divisor.cpp environment.cpp kernel_choice.cpp memory_limits.cpp message.cpp os.cpp parse.cpp
          packet_flags.cpp quantization.cpp tiling.cpp tuning.cpp)
target_sources(symmem-test-unit PRIVATE portable_arithmetic.cpp warp_in_wave.cpp ../workload/reference.cpp)
target_compile_definitions(symmem-test-unit PRIVATE SYMMEM_UNIT_TESTS="${CMAKE_CURRENT_SOURCE_DIR}")
set_source_files_properties(../workload/reference.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
