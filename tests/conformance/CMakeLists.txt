symmem_add_test_program(symmem-conformance
  SOURCES aliasing.cpp arguments.cpp arithmetic.cpp buffers.cpp collectives.cpp concurrency.cpp
          conformance.cpp experts.cpp kernels.cpp large.cpp norm.cpp quantized_norm.cpp
          reference.cpp sequences.cpp signals.cpp suspension.cpp
  LIBRARIES symmem_rank_main symmem_workload)
# It looks into runtime::Group, whose type information the shared library hides.
target_compile_options(symmem-conformance PRIVATE $<$<COMPILE_LANGUAGE:CXX>:-fno-sanitize=vptr>)
if(SYMMEM_CUDA)
  target_sources(symmem-conformance PRIVATE
    capture.cpp expert_graphs.cpp graphs.cpp messages.cpp pcie.cpp residency.cpp suspension_graphs.cpp)
endif()

function(add_conformance device as ranks)
  cmake_parse_arguments(PARSE_ARGV 3 arg "" "NAME" "LABELS;OPTIONS")
  symmem_add_test_run(conformance${arg_NAME}.${device}.${as}.${ranks} LABELS ${arg_LABELS}
    COMMAND symmem-conformance --device=${device} --as=${as} --ranks=${ranks} --gtest_brief=1
            ${arg_OPTIONS})
endfunction()

# Each entry has a seed of its own, so together they try more cases than any one does. Every
# size up to 8 has one.
set(thorough --gtest_filter=-Cuda*:Large.*)
set(light --gtest_filter=-Cuda*:Large.*:Chunked.*)
add_conformance(cpu processes 2 LABELS host OPTIONS ${thorough} --seed=2)
add_conformance(cpu threads 3 LABELS host OPTIONS ${thorough} --seed=13)
foreach(ranks 1 4 5 8)
  add_conformance(cpu processes ${ranks} LABELS host OPTIONS ${light} --effort=35 --seed=${ranks})
endforeach()
foreach(ranks 2 6 7)
  add_conformance(cpu threads ${ranks} LABELS host OPTIONS ${light} --effort=35 --seed=1${ranks})
endforeach()
if(SYMMEM_SANITIZE)
  add_conformance(cpu threads 3 NAME -brief LABELS sanitize OPTIONS ${light} --effort=10)
elseif(CMAKE_CROSSCOMPILING_EMULATOR)
  add_conformance(cpu processes 2 NAME -brief LABELS emulate OPTIONS ${light} --effort=10)
endif()

if(SYMMEM_CUDA)
  set(gpu LABELS gpu OPTIONS --timeout=10)
  foreach(ranks 2 3 8)
    add_conformance(cuda processes ${ranks} ${gpu} --gtest_filter=-Large.* --seed=${ranks})
  endforeach()
  add_conformance(cuda processes 4 ${gpu} --gtest_filter=-Large.*:Chunked.* --seed=4)
  foreach(ranks 1 2 5 8)
    add_conformance(cuda threads ${ranks} ${gpu} --gtest_filter=-Large.*:Chunked.* --effort=50
      --seed=1${ranks})
  endforeach()

  # Sizes that are no power of two divide differently, and more than 8 ranks take another path.
  foreach(ranks 6 9)
    add_conformance(cuda threads ${ranks} ${gpu} --gtest_filter=-Large.*:Chunked.* --effort=25
      --seed=1${ranks})
  endforeach()
  add_conformance(cuda threads 7 ${gpu} --gtest_filter=Arithmetic.*:EveryType* --seed=17)

  # Four ranks share 8 SMs, and then two ranks share two.
  if(CUDAToolkit_VERSION VERSION_GREATER_EQUAL 12.5)
    add_conformance(cuda threads 4 NAME -partition LABELS gpu no-mps
      OPTIONS --timeout=10 --gtest_filter=-Large.* --partition=8 --effort=25 --seed=24)
  endif()
  add_conformance(cuda threads 2 NAME -crowded ${gpu} --gtest_filter=-Large.* --free-sms=2
    --effort=50 --seed=22)

  set(over_pcie symmem-conformance --device=cuda --timeout=10 --gtest_brief=1 --gtest_filter=-Large.*)
  symmem_add_pcie_runs(conformance COMMAND ${over_pcie} --effort=25)
  add_conformance(cuda threads 2 NAME -crowded-host-memory ${gpu} --gtest_filter=CudaResidency.*
    --free-sms=2 --seed=42)
  set_property(TEST conformance-crowded-host-memory.cuda.threads.2 APPEND
    PROPERTY ENVIRONMENT SYMMEM_PEER_ACCESS=off)
endif()

# These need 9 GiB, so only `ctest -C large` sees them.
set(devices cpu)
if(SYMMEM_CUDA)
  list(APPEND devices cuda)
endif()
foreach(device ${devices})
  add_test(NAME conformance-large.${device} CONFIGURATIONS large
    COMMAND symmem-conformance --device=${device} --gtest_filter=Large.* --large=on --timeout=120)
  set_tests_properties(conformance-large.${device} PROPERTIES
    LABELS large SKIP_RETURN_CODE 77 RUN_SERIAL ON)
endforeach()
