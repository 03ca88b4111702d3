target_sources(symmem_objects PRIVATE form.cpp bulk.cu copy_engine.cu ll.cu multicast.cu)
