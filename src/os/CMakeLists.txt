target_sources(symmem_objects PRIVATE
  ancestry.cpp doorbell.cpp exit.cpp file_locks.cpp fork.cpp kernel_file.cpp lifeline.cpp
  listener.cpp machine.cpp mapping.cpp memory_file.cpp memory_limits.cpp processes.cpp socket.cpp
  system_call.cpp termination.cpp thread.cpp ticker.cpp)
