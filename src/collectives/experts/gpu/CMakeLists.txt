target_sources(symmem_objects PRIVATE combine.cu dispatch.cu form.cpp quantize.cu)
