symmem_add_test_program(symmem-soak SOURCES soak.cpp LIBRARIES symmem_rank_main symmem_workload)

symmem_add_test_run(soak.cpu.processes.4 LABELS host COMMAND symmem-soak --ranks=4 --calls=50000)
symmem_add_test_run(soak.cpu.threads.3 LABELS host sanitize emulate
  COMMAND symmem-soak --ranks=3 --as=threads --calls=5000)
if(SYMMEM_CUDA)
  symmem_add_test_run(soak.cuda.processes.4 LABELS gpu
    COMMAND symmem-soak --device=cuda --ranks=4 --calls=30000 --timeout=10)
  symmem_add_pcie_runs(soak COMMAND symmem-soak --device=cuda --calls=10000 --timeout=10)
endif()
