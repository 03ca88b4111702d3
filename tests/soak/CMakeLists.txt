symmem_add_test_program(symmem-soak SOURCES soak.cpp LIBRARIES symmem_rank_main symmem_workload)

symmem_add_test_run(soak.cpu.processes.4 LABELS host COMMAND symmem-soak --ranks=4 --calls=50000)
symmem_add_test_run(soak.cpu.threads.3 LABELS host sanitize emulate
  COMMAND symmem-soak --ranks=3 --as=threads --calls=5000)
if(SYMMEM_CUDA)
  set(on_gpu symmem-soak --device=cuda --calls=30000 --laps=60 --warm-up=30 --timeout=10)
  symmem_add_test_run(soak.cuda.processes.4 LABELS gpu COMMAND ${on_gpu} --ranks=4)
  symmem_add_pcie_runs(soak COMMAND ${on_gpu})
endif()
