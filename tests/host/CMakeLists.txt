if(NOT SYMMEM_SANITIZE STREQUAL thread)  # The loops run in one thread.
  set(sanitize sanitize)
endif()
symmem_add_test(host-loops INTERNAL LABELS host emulate ${sanitize}
  SOURCES float_mode.cpp folds.cpp norms.cpp selection.cpp ../workload/reference.cpp)
target_compile_options(symmem-test-host-loops PRIVATE -O1)
