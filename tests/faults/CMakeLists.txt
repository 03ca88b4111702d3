symmem_add_test_program(symmem-faults
  SOURCES absence.cpp control.cpp departures.cpp experts.cpp faults.cpp kills.cpp mistakes.cpp
    order.cpp signatures.cpp suspension.cpp writers.cpp
  LIBRARIES symmem_rank_main symmem_workload)

set(run symmem-faults --gtest_brief=1)
symmem_add_test_run(faults.cpu.processes.3 LABELS host
  COMMAND ${run} --ranks=3 --gtest_filter=-Cuda*)
symmem_add_test_run(faults.cpu.threads.4 LABELS host sanitize
  COMMAND ${run} --ranks=4 --as=threads --stride=3 --gtest_filter=-Cuda*)
symmem_add_test_run(faults.cpu.processes.8 LABELS host
  COMMAND ${run} --ranks=8 --gtest_filter=Kills.*:Crowding.*)
if(CMAKE_CROSSCOMPILING_EMULATOR)
  symmem_add_test_run(faults-brief.cpu.processes.3 LABELS emulate
    COMMAND ${run} --ranks=3 --stride=3)
endif()

if(SYMMEM_CUDA)
  target_sources(symmem-faults PRIVATE graphs.cpp holds.cpp messages.cpp order_graphs.cpp
    suspension_graphs.cpp)
  # It looks into runtime::Group, whose type information the shared library hides.
  target_compile_options(symmem-faults PRIVATE $<$<COMPILE_LANGUAGE:CXX>:-fno-sanitize=vptr>)
  symmem_add_test_run(faults.cuda.processes.3 LABELS gpu
    COMMAND ${run} --device=cuda --ranks=3 --timeout=10 --stride=4
            --gtest_filter=-CudaUntold.*:CudaLegacyIpc.*)
  symmem_add_pcie_runs(faults COMMAND ${run} --device=cuda --timeout=10 --stride=8
    --gtest_filter=-CudaUntold.*:CudaLegacyIpc.*)
  symmem_add_test_run(faults.cuda.untold LABELS gpu no-mps
    COMMAND ${run} --device=cuda --timeout=10 --gtest_filter=CudaUntold.*)
  # On a driver that fails this, the bad access could take an MPS server with it.
  symmem_add_test_run(faults.cuda.legacy-ipc LABELS gpu no-mps
    COMMAND ${run} --device=cuda --ranks=3 --timeout=10 --gtest_filter=CudaLegacyIpc.*)
endif()
