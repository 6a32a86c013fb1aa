# The part of the bundle's benchmark that times single kernels.
add_executable(kernel_times kernel_times.c)
target_link_libraries(kernel_times PRIVATE quench_core)
