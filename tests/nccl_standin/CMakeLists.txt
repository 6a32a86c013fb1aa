# A test-only imitation of NCCL, on which the unchanged NCCL module runs. See docs/internals/gpu.md.
if(NOT TARGET quench_nccl OR NOT TARGET standin_cuda)
  return()
endif()
find_package(CUDAToolkit REQUIRED QUIET)
find_package(MPI REQUIRED QUIET COMPONENTS C)

add_library(standin_nccl SHARED nccl.c)
target_include_directories(standin_nccl PRIVATE ../cuda_standin)
target_include_directories(standin_nccl SYSTEM PRIVATE ${NCCL_INCLUDE_DIR} ${CUDAToolkit_INCLUDE_DIRS})
target_link_libraries(standin_nccl PRIVATE standin_cuda MPI::MPI_C)
# In a folder of its own, which only the tests that start ranks put on the library path.
set_target_properties(standin_nccl PROPERTIES OUTPUT_NAME nccl SOVERSION 2
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/standin/nccl)
