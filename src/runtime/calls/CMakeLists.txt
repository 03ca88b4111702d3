target_sources(symmem_objects PRIVATE builder.cpp one_sided.cpp shares.cpp signals.cpp)
