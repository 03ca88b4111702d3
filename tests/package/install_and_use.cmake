# Installs the build, moves the installation, builds an outside project on it, and runs the result
# under the installed command.

macro(run)
  execute_process(COMMAND ${ARGN} OUTPUT_VARIABLE output ECHO_OUTPUT_VARIABLE
    COMMAND_ERROR_IS_FATAL ANY)
endmacro()

set(prefix "${SCRATCH}/moved here")
set(command ${prefix}/${BINDIR}/symmem)

file(REMOVE_RECURSE ${SCRATCH})
run(${CMAKE_COMMAND} --install ${BUILD} --prefix ${SCRATCH}/installed)
file(RENAME ${SCRATCH}/installed ${prefix})

run(ldd ${command})
if(NOT output MATCHES "libsymmem[^\n]* => [^\n]*/moved here/")
  message(FATAL_ERROR "The installed command does not use the library installed beside it")
endif()

run(${command} paths Include)
if(NOT output MATCHES "/moved here/include\n$")
  message(FATAL_ERROR "The installed command does not find the headers installed beside it")
endif()
execute_process(COMMAND ${command} paths headers RESULT_VARIABLE status ERROR_VARIABLE said)
if(NOT status EQUAL 2 OR NOT said MATCHES "is not one of include, lib")
  message(FATAL_ERROR "The command does not refuse an unknown part: ${said}")
endif()

run(${CMAKE_COMMAND} -S ${CMAKE_CURRENT_LIST_DIR}/consumer -B ${SCRATCH}/consumer -G ${GENERATOR}
  -DCMAKE_CXX_COMPILER=${COMPILER} -DCMAKE_CUDA_COMPILER=${CUDA_COMPILER}
  -DCMAKE_CUDA_ARCHITECTURES=90 -DWITH_MPI=${WITH_MPI} -DCMAKE_PREFIX_PATH=${prefix})
run(${CMAKE_COMMAND} --build ${SCRATCH}/consumer)
run(${command} run -n 3 --mps off -- ${SCRATCH}/consumer/consumer cpu)
if(NOT output MATCHES "rank 2 of 3: the sum is 6")
  message(FATAL_ERROR "The outside project printed the wrong sum")
endif()
