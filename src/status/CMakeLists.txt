target_sources(symmem_objects PRIVATE page.cpp)
