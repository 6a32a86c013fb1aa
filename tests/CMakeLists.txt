# One program, quench_tests, holds every case in cases/; see harness/harness.h.
include(CheckLanguage)
check_language(CXX)
if(CMAKE_CXX_COMPILER)
  enable_language(CXX)
  find_package(GTest)
endif()
if(NOT GTest_FOUND)
  message(STATUS "Tests: left out, because they need a C++ compiler and GoogleTest")
  return()
endif()

if(EXISTS ${CMAKE_CURRENT_SOURCE_DIR}/cuda_standin/CMakeLists.txt)
  add_subdirectory(cuda_standin) # may set QUENCH_TEST_ENVIRONMENT
endif()

add_subdirectory(nccl_standin)
file(COPY formats DESTINATION ${PROJECT_BINARY_DIR})

file(GLOB_RECURSE case_sources CONFIGURE_DEPENDS cases/*.c)
file(GLOB harness_sources CONFIGURE_DEPENDS harness/*.c)
add_executable(quench_tests ${case_sources} ${harness_sources} harness/gtest_main.cc)
target_include_directories(quench_tests PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
target_compile_features(quench_tests PRIVATE cxx_std_17)
target_link_libraries(quench_tests PRIVATE quench_core GTest::GTest)
target_link_options(quench_tests PRIVATE LINKER:--wrap=calloc,--wrap=posix_memalign) # see harness/allocations.h
target_link_options(quench_tests PRIVATE LINKER:--wrap=strcmp,--wrap=qn_property_get,--wrap=json_array_get) # lookups.h
add_subdirectory(harness/cpu_models)
add_subdirectory(bundle)
if(TARGET quench_cli)
  add_dependencies(quench_tests quench_cli)
endif()

foreach(check includes target_names links checks_can_fail)
  add_test(NAME Structure.${check} COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/structure/${check}.sh ${PROJECT_SOURCE_DIR})
endforeach()

include(GoogleTest)
gtest_discover_tests(quench_tests DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60 NO_PRETTY_VALUES
  TEST_LIST quench_cases PROPERTIES TIMEOUT 900)

# gtest_discover_tests cannot pass on a property that is a list, so CTest sets this one once it knows the cases.
file(GENERATE OUTPUT environment.cmake CONTENT "if(quench_cases)
  set_tests_properties(\${quench_cases} PROPERTIES ENVIRONMENT [==[${QUENCH_TEST_ENVIRONMENT}]==])
endif()\n")
set_property(DIRECTORY APPEND PROPERTY TEST_INCLUDE_FILES ${CMAKE_CURRENT_BINARY_DIR}/environment.cmake)
