find_package(PkgConfig REQUIRED)
find_package(ZLIB REQUIRED)
pkg_check_modules(HOST_LIBRARIES REQUIRED IMPORTED_TARGET jansson libzip libprotobuf-c)

file(GLOB_RECURSE core_sources CONFIGURE_DEPENDS
  base/*.c device/*.c ref/*.c graph/*.c quant/*.c ops/*.c runtime/*.c passes/*.c io/*.c jobs/*.c api/*.c)

# The tests link these objects directly, to reach what the shared library hides.
add_library(quench_core OBJECT ${core_sources})
target_include_directories(quench_core PUBLIC ${PROJECT_SOURCE_DIR}/include ${CMAKE_CURRENT_SOURCE_DIR})
target_compile_definitions(quench_core PRIVATE QN_VERSION="${PROJECT_VERSION}")
target_link_libraries(quench_core PUBLIC PkgConfig::HOST_LIBRARIES ZLIB::ZLIB m ${CMAKE_DL_LIBS})

add_subdirectory(cpu)
