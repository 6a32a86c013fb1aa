file(GLOB cpu_sources CONFIGURE_DEPENDS *.c)
target_sources(quench_core PRIVATE ${cpu_sources} levels/portable.c)

# Sanitizers take ten times as long to compile the unrolled loops, and find no more in them.
if(QUENCH_SANITIZE)
  set(level_flags -O1 -DQN_CPU_NO_UNROLLING)
  set_property(SOURCE levels/portable.c TARGET_DIRECTORY quench_core PROPERTY COMPILE_OPTIONS ${level_flags})
endif()

# Each level is compiled with its own flags, and entered only where the CPU has its instructions.
include(CheckCCompilerFlag)
function(add_cpu_level name)
  list(GET ARGN -1 newest_flag)
  check_c_compiler_flag(${newest_flag} QUENCH_CPU_${name})
  if(NOT QUENCH_CPU_${name})
    message(STATUS "quench: the compiler lacks ${newest_flag}, so the cpu back end has no ${name} level")
    return()
  endif()
  string(TOUPPER ${name} macro)
  target_sources(quench_core PRIVATE levels/${name}.c)
  set_property(SOURCE levels/${name}.c TARGET_DIRECTORY quench_core PROPERTY COMPILE_OPTIONS ${ARGN} ${level_flags})
  set_property(SOURCE levels.c TARGET_DIRECTORY quench_core APPEND PROPERTY COMPILE_DEFINITIONS QN_CPU_HAS_${macro})
endfunction()

if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|AMD64|amd64)$" AND CMAKE_SIZEOF_VOID_P EQUAL 8)
  add_cpu_level(avx2 -mfma -mavx2)
  add_cpu_level(avx_vnni -mfma -mavx2 -mavxvnni)
  add_cpu_level(avx512_vnni -mfma -mavx512f -mavx512bw -mavx512dq -mavx512vl -mavx512vnni)
endif()
