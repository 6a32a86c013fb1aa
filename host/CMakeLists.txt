include(libraries.cmake)

file(GLOB_RECURSE core_sources CONFIGURE_DEPENDS
  base/*.c device/*.c gpu/*.c ref/*.c graph/*.c quant/*.c ops/*.c runtime/*.c passes/*.c io/*.c targets/*.c session/*.c
  jobs/*.c api/*.c)
list(FILTER core_sources EXCLUDE REGEX "/session/modules/")
set(common_sources nearest.c replacement.c result_path.c)
list(TRANSFORM common_sources PREPEND ${CMAKE_CURRENT_SOURCE_DIR}/base/)
list(REMOVE_ITEM core_sources ${common_sources})

set(generated ${CMAKE_CURRENT_BINARY_DIR}/generated)
file(MAKE_DIRECTORY ${generated})
file(GLOB schemas CONFIGURE_DEPENDS io/*/*.proto)
foreach(schema ${schemas})
  get_filename_component(folder ${schema} DIRECTORY)
  get_filename_component(name ${schema} NAME_WE)
  add_custom_command(OUTPUT ${generated}/${name}.pb-c.c ${generated}/${name}.pb-c.h
    COMMAND ${PROTOC_C} --c_out=${generated} ${name}.proto WORKING_DIRECTORY ${folder} DEPENDS ${schema} VERBATIM)
  list(APPEND core_sources ${generated}/${name}.pb-c.c)
  list(APPEND schema_headers ${generated}/${name}.pb-c.h)
endforeach()
add_custom_target(quench_schema DEPENDS ${schema_headers})

# The tests link these objects directly, to reach what the shared library hides.
add_library(quench_core OBJECT ${core_sources})
add_dependencies(quench_core quench_schema)
target_include_directories(quench_core SYSTEM PRIVATE ${generated} ${CSV_INCLUDE_DIR})
target_include_directories(quench_core PUBLIC ${PROJECT_SOURCE_DIR}/include ${CMAKE_CURRENT_SOURCE_DIR})
target_compile_definitions(quench_core PRIVATE QN_VERSION="${PROJECT_VERSION}")
target_link_libraries(quench_core PUBLIC
  PkgConfig::HOST_LIBRARIES ${CSV_LIBRARY} ZLIB::ZLIB Threads::Threads m ${CMAKE_DL_LIBS})

# What the program needs too, and the shared library hides.
add_library(quench_common OBJECT ${common_sources})
target_include_directories(quench_common PRIVATE ${PROJECT_SOURCE_DIR}/include ${CMAKE_CURRENT_SOURCE_DIR})
target_sources(quench_core INTERFACE $<TARGET_OBJECTS:quench_common>)

add_subdirectory(cpu)

add_library(quench SHARED)
target_link_libraries(quench PRIVATE quench_core)
target_include_directories(quench PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
set(exports ${CMAKE_CURRENT_SOURCE_DIR}/api/exports.map)
target_link_options(quench PRIVATE LINKER:--version-script=${exports})
set_target_properties(quench PROPERTIES LINK_DEPENDS ${exports})
set_target_properties(quench PROPERTIES LINKER_LANGUAGE C VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR})

# The part of the program that reads flags and configuration files, which the tests and the fuzzer link too.
file(GLOB configuration_sources RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} CONFIGURE_DEPENDS cli/config*.c cli/foreign*.c)
list(APPEND configuration_sources cli/flags.c cli/settings.c cli/yaml_file.c)
add_library(quench_configuration OBJECT ${configuration_sources})
target_include_directories(quench_configuration PUBLIC ${PROJECT_SOURCE_DIR}/include ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(quench_configuration PUBLIC PkgConfig::YAML)

file(GLOB cli_sources RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} CONFIGURE_DEPENDS cli/*.c)
list(REMOVE_ITEM cli_sources ${configuration_sources})
add_executable(quench_cli ${cli_sources})
target_link_libraries(quench_cli PRIVATE quench quench_common quench_configuration m)
set_target_properties(quench_cli PROPERTIES OUTPUT_NAME quench)
