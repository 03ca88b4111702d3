symmem_add_test_program(symmem-test-setup INTERNAL SOURCES
  agreement.cpp bootstrap.cpp buffers.cpp lifetime.cpp queued_work.cpp reports.cpp resources.cpp
  retries.cpp sabotage.cpp stops.cpp subgroups.cpp support.cpp system_calls.cpp watcher.cpp)

# sabotage.cpp stands between the library and each of these.
foreach(call accept4 bind connect fallocate fcntl getrandom getsockopt listen memfd_create mmap open
    poll read recvmsg sendmsg socket stat)
  target_link_options(symmem-test-setup PRIVATE LINKER:--wrap=${call})
endforeach()

# Under a sanitizer these two take minutes and gigabytes, and try nothing that the rest do not.
set(scale Resources.StayFlat*:Resources.TheLargestGroup*)
symmem_add_test_run(setup COMMAND symmem-test-setup --gtest_filter=-${scale} LABELS host sanitize)
symmem_add_test_run(setup-scale COMMAND symmem-test-setup --gtest_filter=${scale} LABELS host)

# For tests/cli/test_launchers.py.
add_executable(symmem-test-launched launched.cpp)
target_link_libraries(symmem-test-launched PRIVATE symmem)
