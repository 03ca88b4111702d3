target_sources(symmem_objects PRIVATE call.cpp islands.cpp rings.cpp)
