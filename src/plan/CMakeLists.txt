target_sources(symmem_objects PRIVATE island_map.cpp signature.cpp thresholds.cpp)
