target_sources(symmem_objects PRIVATE
  call.cpp clock.cpp page.cpp reader.cpp recorder.cpp trace.cpp trace_events.cpp trace_file.cpp
  wait.cpp)
