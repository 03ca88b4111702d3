# Installs the build, moves the installation, and builds a C program on it in both documented ways.

macro(run)
  execute_process(COMMAND ${ARGN} OUTPUT_VARIABLE output ECHO_OUTPUT_VARIABLE
    COMMAND_ERROR_IS_FATAL ANY)
endmacro()

function(expect_symmem program)
  run(${CMAKE_COMMAND} -E env LD_LIBRARY_PATH=${SCRATCH}/decoy ${program})
  if(NOT output MATCHES "header 22700, library 22907, .*config.blocking is 7")
    message(FATAL_ERROR "${program} does not use symmem's header and library")
  endif()
endfunction()

set(prefix "${SCRATCH}/moved here")
set(home ${prefix}/${LIBDIR}/symmem/nccl)
set(source ${CMAKE_CURRENT_LIST_DIR}/consumer)

file(REMOVE_RECURSE ${SCRATCH})
run(${CMAKE_COMMAND} --install ${BUILD} --prefix ${SCRATCH}/installed)
file(RENAME ${SCRATCH}/installed ${prefix})

file(GLOB exposed ${prefix}/include/nccl* ${prefix}/${LIBDIR}/libnccl*)
if(exposed)
  message(FATAL_ERROR "These would hide NVIDIA's files: ${exposed}")
endif()

# It stands for NVIDIA's library in a folder of LD_LIBRARY_PATH.
file(MAKE_DIRECTORY ${SCRATCH}/decoy)
run(cc -shared -x c /dev/null -o ${SCRATCH}/decoy/libnccl.so.2)

run(${CMAKE_COMMAND} -S ${source} -B ${SCRATCH}/consumer -G ${GENERATOR}
  -DCMAKE_PREFIX_PATH=${prefix} -DCUDAToolkit_ROOT=${TOOLKIT})
run(${CMAKE_COMMAND} --build ${SCRATCH}/consumer)
expect_symmem(${SCRATCH}/consumer/consumer)

run(cc ${source}/consumer.c -o ${SCRATCH}/by_hand -I${home}/include -I${TOOLKIT}/include
  -L${home}/lib -Wl,--disable-new-dtags,-rpath,${home}/lib -lnccl)
expect_symmem(${SCRATCH}/by_hand)

run(${CMAKE_COMMAND} -E env NCCL_DEBUG=warn ${SCRATCH}/by_hand ERROR_VARIABLE warned)
run(${CMAKE_COMMAND} -E env NCCL_DEBUG=VERSION ${SCRATCH}/by_hand ERROR_VARIABLE unwarned)
if(NOT warned MATCHES "config.blocking is 7" OR unwarned)
  message(FATAL_ERROR "NCCL_DEBUG does not decide whether causes are printed")
endif()
