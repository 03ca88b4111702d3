target_sources(symmem_objects PRIVATE call.cpp clock.cpp page.cpp reader.cpp recorder.cpp wait.cpp)
