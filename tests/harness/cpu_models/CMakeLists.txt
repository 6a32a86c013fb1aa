find_path(SIMDE_INCLUDE_DIR simde/x86/avx512/dpbusd.h)
if(NOT SIMDE_INCLUDE_DIR OR NOT QUENCH_CPU_avx2)
  message(STATUS "Tests: no software model of the VNNI levels, which needs x86-64 and SIMDe 0.7.4 (libsimde-dev)")
  return()
endif()

add_library(quench_cpu_models STATIC avx_vnni.c avx512_vnni.c)
target_include_directories(quench_cpu_models PRIVATE
  ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/host ${PROJECT_SOURCE_DIR}/tests)
target_include_directories(quench_cpu_models SYSTEM PRIVATE ${SIMDE_INCLUDE_DIR})
target_compile_definitions(quench_cpu_models INTERFACE QN_TEST_HAS_CPU_MODELS)
# SIMDe needs real FMA to round once, and signed sums that wrap. Without inlining, the models compile in seconds.
target_compile_options(quench_cpu_models PRIVATE -mavx2 -mfma -fwrapv -O1 -fno-inline -Wno-psabi)
target_link_libraries(quench_tests PRIVATE quench_cpu_models)
