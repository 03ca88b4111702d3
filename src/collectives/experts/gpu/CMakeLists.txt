target_sources(symmem_objects PRIVATE form.cpp)
