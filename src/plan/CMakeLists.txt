target_sources(symmem_objects PRIVATE
  island_map.cpp kernel_table.cpp signature.cpp thresholds.cpp user_names.cpp)
