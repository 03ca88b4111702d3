target_sources(symmem_objects PRIVATE incident.cpp)

add_subdirectory(host)
if(SYMMEM_CUDA)
  add_subdirectory(gpu)
else()
  target_sources(symmem_objects PRIVATE no_cuda.cpp)
endif()
