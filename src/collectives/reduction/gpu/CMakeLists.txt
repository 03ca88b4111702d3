target_sources(symmem_objects PRIVATE form.cpp bulk_any.cu bulk_vectors.cu sliced_ll.cu whole_ll.cu)
if(SYMMEM_CUDA)
  target_sources(symmem_objects PRIVATE multicast.cu)
endif()
