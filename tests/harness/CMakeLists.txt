# It names neither form of the library: each program links the one that it needs.
add_library(symmem_harness STATIC
  flags.cpp rank.cpp rank_processes.cpp ranks.cpp side_channel.cpp worker.cpp)
target_include_directories(symmem_harness PUBLIC
  .. ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(symmem_harness PUBLIC GTest::gtest Threads::Threads)

add_library(symmem_rank_main STATIC suite.cpp)
target_link_libraries(symmem_rank_main PUBLIC symmem_harness)
