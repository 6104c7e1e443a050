cmake_minimum_required(VERSION 3.22)
project(eddyflow VERSION 0.1.0 LANGUAGES C CXX)

option(EDDYFLOW_PYTHON "Build the Python extension" ON)
option(EDDYFLOW_TESTS "Build the C++ tests, examples and benchmarks" OFF)
option(EDDYFLOW_WERROR "Treat warnings as errors" OFF)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_INSTALL_RPATH "$ORIGIN")

include(cmake/dependencies.cmake)

# The same bits everywhere: the compiler may not fuse a multiply and an add by itself.
add_compile_options(-ffp-contract=off -fno-math-errno -fno-semantic-interposition)
add_library(eddyflow_internal INTERFACE)
target_include_directories(eddyflow_internal INTERFACE include src)
target_include_directories(eddyflow_internal SYSTEM INTERFACE ${PROJECT_BINARY_DIR}/generated)
target_compile_options(eddyflow_internal INTERFACE
  -Wall -Wextra -Wno-missing-field-initializers $<$<BOOL:${EDDYFLOW_WERROR}>:-Werror>
  # GCC reports these inside the standard library's and Abseil's containers, wrongly.
  "$<$<CXX_COMPILER_ID:GNU>:-Wno-maybe-uninitialized;-Wno-restrict;-Wno-array-bounds;-Wno-stringop-overflow>")
target_link_libraries(eddyflow_internal INTERFACE
  fmt::fmt absl::flat_hash_map absl::flat_hash_set absl::inlined_vector absl::strings Threads::Threads)

add_subdirectory(src)
if(EDDYFLOW_PYTHON)
  add_subdirectory(python)
endif()
if(EDDYFLOW_TESTS)
  enable_testing()
  add_subdirectory(tests)
  add_subdirectory(bench)
endif()
