target_sources(symmem_objects PRIVATE bulk.cu form.cpp ll.cu)
if(SYMMEM_CUDA)
  target_sources(symmem_objects PRIVATE multicast.cu)
endif()
