cmake_minimum_required(VERSION 3.18)
project(quench VERSION 0.1.0 LANGUAGES C)

option(QUENCH_CUDA "Build the CUDA back end if nvcc is found" ON)
option(QUENCH_OPENCL "Build the OpenCL back end if OpenCL and CLBlast are found" ON)
option(QUENCH_TESTS "Build the tests if GoogleTest is found" ON)
option(QUENCH_FUZZ "Build the libFuzzer targets, which need Clang" OFF)
option(QUENCH_WERROR "Treat compiler warnings as errors" OFF)
set(QUENCH_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined")

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()
set(CMAKE_C_STANDARD 11)
set(CMAKE_C_STANDARD_REQUIRED ON)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_BUILD_RPATH_USE_ORIGIN ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

# A fused multiply-add that the source did not ask for would change the bits.
add_compile_options(-ffp-contract=off -Wall -Wextra -Wshadow -Wvla
  "$<$<COMPILE_LANGUAGE:C>:-Wpedantic;-Wstrict-prototypes;-Wmissing-prototypes>")
add_compile_definitions(_POSIX_C_SOURCE=200809L)
if(QUENCH_WERROR)
  add_compile_options(-Werror)
endif()
if(QUENCH_SANITIZE)
  add_compile_options(-fsanitize=${QUENCH_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer)
  add_link_options(-fsanitize=${QUENCH_SANITIZE})
endif()

if(QUENCH_FUZZ)
  add_compile_options(-fsanitize=fuzzer-no-link)
endif()

find_package(Threads REQUIRED)

# host/ defines quench_core, the library's objects; each back end adds its own to it.
add_subdirectory(host)
add_subdirectory(opencl)
add_subdirectory(cuda)
add_subdirectory(host/ranks)

add_executable(quench_demo docs/examples/demo.c)
target_link_libraries(quench_demo PRIVATE quench m)

if(QUENCH_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
if(QUENCH_FUZZ)
  add_subdirectory(tests/fuzz)
endif()
