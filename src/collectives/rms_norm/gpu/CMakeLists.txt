target_sources(symmem_objects PRIVATE rms_norm.cu)
