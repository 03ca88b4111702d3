# cmake -DCOLLECTIVES=<src/collectives> -P public_only.cmake
#
# Fails if a collective's GPU code uses what a user's kernel may not. send_recv is no collective.

file(GLOB_RECURSE files RELATIVE ${COLLECTIVES} ${COLLECTIVES}/*)
list(FILTER files INCLUDE REGEX "^[^/]+/gpu/")
list(FILTER files EXCLUDE REGEX "^send_recv/")
if(NOT files)
  message(FATAL_ERROR "${COLLECTIVES} holds no GPU code")
endif()

foreach(file IN LISTS files)
  file(STRINGS ${COLLECTIVES}/${file} uses
    REGEX "detail *::|namespace .*detail|#include.*detail/|(\\.|->)internal[^a-z_]")
  if(uses)
    message(SEND_ERROR "${file} goes past the public toolkit: ${uses}")
  endif()
endforeach()
