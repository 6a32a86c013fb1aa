# Finds the libraries that quench cannot do without, and names all that are missing at once.
set(missing "")

# Notes the Debian package unless the variable says that it was found.
macro(quench_need variable package)
  if(NOT ${variable})
    list(APPEND missing ${package})
  endif()
endmacro()

find_package(PkgConfig)
quench_need(PKG_CONFIG_FOUND pkg-config)
find_package(ZLIB)
quench_need(ZLIB_FOUND zlib1g-dev)
find_program(PROTOC_C protoc-c)
quench_need(PROTOC_C protobuf-c-compiler)
# libcsv has no file for pkg-config.
find_path(CSV_INCLUDE_DIR csv.h)
find_library(CSV_LIBRARY csv)
quench_need(CSV_INCLUDE_DIR libcsv-dev)
quench_need(CSV_LIBRARY libcsv-dev)

set(modules jansson libexif libjpeg libpng libtiff-4>=4.5 libwebp libwebpdemux libprotobuf-c libzip)
set(packages libjansson-dev libexif-dev libjpeg-dev libpng-dev libtiff-dev libwebp-dev libwebp-dev libprotobuf-c-dev libzip-dev)
pkg_check_modules(HOST_LIBRARIES IMPORTED_TARGET ${modules})
if(NOT HOST_LIBRARIES_FOUND)
  foreach(module package IN ZIP_LISTS modules packages)
    pkg_check_modules(PROBE QUIET ${module})
    quench_need(PROBE_FOUND ${package})
  endforeach()
endif()
pkg_check_modules(YAML IMPORTED_TARGET GLOBAL yaml-0.1)
quench_need(YAML_FOUND libyaml-dev)

if(missing)
  list(REMOVE_DUPLICATES missing)
  list(JOIN missing " " missing)
  message(FATAL_ERROR "quench needs libraries that are missing or too old. On Debian and Ubuntu:\n"
    "  sudo apt install ${missing}")
endif()
