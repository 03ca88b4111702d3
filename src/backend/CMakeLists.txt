target_sources(symmem_objects PRIVATE incident.cpp)

add_subdirectory(host)
if(SYMMEM_GPU)
  add_subdirectory(gpu)
else()
  target_sources(symmem_objects PRIVATE no_cuda.cpp)
endif()
