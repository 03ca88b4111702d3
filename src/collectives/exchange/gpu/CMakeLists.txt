target_sources(symmem_objects PRIVATE form.cpp bulk.cu copy_engine.cu ll.cu)
if(SYMMEM_CUDA)
  target_sources(symmem_objects PRIVATE multicast.cu)
endif()
