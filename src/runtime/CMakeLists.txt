target_sources(symmem_objects PRIVATE
  adapter.cpp buffer.cpp buffer_index.cpp capture.cpp device.cpp device_names.cpp environment.cpp
  group.cpp group_config.cpp new_buffers.cpp new_groups.cpp stream.cpp subgroups.cpp tuning.cpp
  user_collective.cpp)
target_sources(symmem_objects PRIVATE jobs.cpp publication.cpp scratch_set.cpp suspension.cpp)
target_sources(symmem_objects PRIVATE fault_listeners.cpp sequencer.cpp)

add_subdirectory(calls)
add_subdirectory(islands)
add_subdirectory(self_test)
