target_sources(symmem_objects PRIVATE
  agreement.cpp chunk.cpp discovery.cpp engine.cpp island_gather.cpp link.cpp relay.cpp
  spanning_group.cpp waits.cpp)
