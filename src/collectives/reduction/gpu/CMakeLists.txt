target_sources(symmem_objects PRIVATE form.cpp bulk_any.cu bulk_vectors.cu multicast.cu sliced_ll.cu whole_ll.cu)
