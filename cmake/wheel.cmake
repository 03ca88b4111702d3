# What differs when pip builds the project: the installation lies inside the Python package, and a
# wheel cannot hold symbolic links.

# Each library is one file, under its SONAME.
set_property(TARGET symmem PROPERTY VERSION)
if(TARGET symmem_nccl)
  set_property(TARGET symmem_nccl PROPERTY VERSION)
endif()

# The names for `-l` become linker scripts. A copy would take room, and could be loaded twice.
install(CODE [[
  file(GLOB_RECURSE files $ENV{DESTDIR}${CMAKE_INSTALL_PREFIX}/symmem/lib/*)
  foreach(link IN LISTS files)
    if(IS_SYMLINK ${link})
      file(READ_SYMLINK ${link} library)
      file(REMOVE ${link})
      if(link MATCHES "\\.so$")
        file(WRITE ${link} "INPUT(${library})\n")
      endif()
    endif()
  endforeach()
]])
