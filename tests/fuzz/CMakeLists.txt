# One program, quench_fuzz, holds a libFuzzer target for each reader; fuzz.sh builds and runs it.
file(GLOB fuzz_sources CONFIGURE_DEPENDS *.c)
set(configuration_sources config.c config_paddle.c flags.c settings.c yaml_file.c)
list(TRANSFORM configuration_sources PREPEND ${PROJECT_SOURCE_DIR}/host/cli/)
add_executable(quench_fuzz ${fuzz_sources} ${configuration_sources})
target_include_directories(quench_fuzz SYSTEM PRIVATE ${PROJECT_BINARY_DIR}/host/generated)
target_link_libraries(quench_fuzz PRIVATE quench_core PkgConfig::YAML)
target_link_options(quench_fuzz PRIVATE -fsanitize=fuzzer)
