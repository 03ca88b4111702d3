target_sources(symmem_objects PRIVATE transfer.cu)
