# Run by CPack, whose own search would make whatever a module needs a requirement of the whole package.
set(folder ${CPACK_QUENCH_BUILD}/host/install)
file(WRITE ${folder}/debian/control "") # dpkg-shlibdeps needs one

# Sets `variable` to the packages that these built files link with.
function(packages_needed variable)
  list(TRANSFORM ARGN PREPEND -e${CPACK_QUENCH_BUILD}/ OUTPUT_VARIABLE files)
  execute_process(COMMAND dpkg-shlibdeps -O --ignore-missing-info -l${CPACK_QUENCH_BUILD} ${files}
    WORKING_DIRECTORY ${folder} OUTPUT_VARIABLE found ERROR_VARIABLE complaints RESULT_VARIABLE status)
  if(NOT status EQUAL 0 OR NOT found MATCHES "shlibs:Depends=([^\n]*)")
    message(FATAL_ERROR "dpkg-shlibdeps, of the package dpkg-dev, failed: ${status}\n${complaints}")
  endif()
  set(${variable} "${CMAKE_MATCH_1}" PARENT_SCOPE)
endfunction()

packages_needed(CPACK_DEBIAN_PACKAGE_DEPENDS quench libquench.so)
if(EXISTS ${CPACK_QUENCH_BUILD}/quench-opencl.so)
  packages_needed(CPACK_DEBIAN_PACKAGE_RECOMMENDS quench-opencl.so)
endif()
set(CPACK_DEBIAN_PACKAGE_SUGGESTS "bash-completion, graphviz")
if(EXISTS ${CPACK_QUENCH_BUILD}/quench-mpi.so)
  string(APPEND CPACK_DEBIAN_PACKAGE_SUGGESTS ", openmpi-bin")
endif()
