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
symmem_add_test_run(setup-scale COMMAND symmem-test-setup --gtest_filter=${scale} LABELS host)

# What qemu-user cannot show gets an entry of its own, which is skipped with the reason.
set(elsewhere ${scale})
macro(skip_under_emulation test reason)
  if(CMAKE_CROSSCOMPILING_EMULATOR)
    string(APPEND elsewhere :${test})
    add_test(NAME setup.${test} COMMAND ${CMAKE_COMMAND} -E echo "skipped: ${reason}")
    set_tests_properties(setup.${test} PROPERTIES LABELS emulate SKIP_REGULAR_EXPRESSION skipped)
  endif()
endmacro()
set(no_threads "the emulator can abort on a new thread in the fork of a process with threads")
skip_under_emulation(Fork.TheChildMakesGroupsOfItsOwn ${no_threads})
skip_under_emulation(Exit.IsCleanWhileOtherThreadsAreInCalls ${no_threads})
skip_under_emulation(Resources.ACoreDumpHoldsOnlyThisRanksMemory "the emulator drops MADV_DONTDUMP")

symmem_add_test_run(setup LABELS host sanitize emulate
  COMMAND symmem-test-setup --gtest_filter=-${elsewhere})

# For tests/cli/test_launchers.py.
add_executable(symmem-test-launched launched.cpp)
target_link_libraries(symmem-test-launched PRIVATE symmem)
