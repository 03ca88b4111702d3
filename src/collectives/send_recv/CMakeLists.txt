target_sources(symmem_objects PRIVATE call.cpp host.cpp islands.cpp kernels.cpp loopback.cpp rings.cpp)
