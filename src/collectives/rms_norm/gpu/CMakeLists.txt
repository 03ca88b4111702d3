target_sources(symmem_objects PRIVATE bulk.cu form.cpp ll.cu multicast.cu)
