target_sources(symmem_objects PRIVATE
  agreement.cpp direct.cpp discovery.cpp engine.cpp link.cpp packed.cpp relay.cpp
  sliced.cpp spanning_group.cpp)
