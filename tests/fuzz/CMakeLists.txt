# One program, quench_fuzz, holds a libFuzzer target for each reader; run.sh builds and runs it.
file(GLOB fuzz_sources CONFIGURE_DEPENDS *.c)
add_executable(quench_fuzz ${fuzz_sources})
target_include_directories(quench_fuzz SYSTEM PRIVATE ${PROJECT_BINARY_DIR}/host/generated)
target_link_libraries(quench_fuzz PRIVATE quench_core quench_configuration)
target_link_options(quench_fuzz PRIVATE -fsanitize=fuzzer)
