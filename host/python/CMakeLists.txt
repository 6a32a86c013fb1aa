# What the wheel holds beside the Python sources. pyproject.toml has scikit-build-core build this project.
cmake_minimum_required(VERSION 3.18)
project(quench_python LANGUAGES NONE)

set(QUENCH_BUILT "" CACHE PATH "A finished build to take the files from, in place of compiling them")
set(modules cuda opencl mpi nccl)

if(QUENCH_BUILT)
  set(program ${QUENCH_BUILT}/quench)
  get_filename_component(library ${QUENCH_BUILT}/libquench.so REALPATH)
  list(JOIN modules "|" names)
  file(GLOB module_files ${QUENCH_BUILT}/quench-*.so)
  list(FILTER module_files INCLUDE REGEX "/quench-(${names})\\.so$")
else()
  set(QUENCH_TESTS OFF CACHE BOOL "")
  # This also leaves out the rules that install into a system's folders.
  add_subdirectory(../.. quench EXCLUDE_FROM_ALL)
  set(program $<TARGET_FILE:quench_cli>)
  set(library $<TARGET_FILE:quench>)
  set(targets quench_cli)
  foreach(module ${modules})
    if(TARGET quench_${module})
      list(APPEND targets quench_${module})
      list(APPEND module_files $<TARGET_FILE:quench_${module}>)
    endif()
  endforeach()
endif()

add_custom_target(quench_keywords ALL
  COMMAND ${Python_EXECUTABLE} ${CMAKE_CURRENT_SOURCE_DIR}/write_keywords.py ${library} _keywords.pyi VERBATIM)
if(targets)
  add_dependencies(quench_keywords ${targets})
endif()

install(FILES ${CMAKE_CURRENT_BINARY_DIR}/_keywords.pyi DESTINATION quench)
# The program finds the library beside itself, and the library its modules.
install(PROGRAMS ${program} ${module_files} DESTINATION quench/lib)
install(PROGRAMS ${library} RENAME libquench.so.0 DESTINATION quench/lib)
