target_sources(symmem_objects PRIVATE form.cpp rms_norm.cu)
