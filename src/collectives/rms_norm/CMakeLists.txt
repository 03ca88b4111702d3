target_sources(symmem_objects PRIVATE call.cpp host.cpp)
