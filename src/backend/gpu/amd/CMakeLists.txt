target_sources(symmem_objects PRIVATE
  context.cpp driver.cpp features.cpp launch.cpp memory.cpp pointer.cpp unsupported.cpp)
target_link_libraries(symmem_objects PUBLIC symmem_hip)
