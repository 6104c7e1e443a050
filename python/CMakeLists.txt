find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind CONFIG REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS bindings/*.cc)
nanobind_add_module(_core NOMINSIZE NOSTRIP NB_SUPPRESS_WARNINGS ${sources})
target_include_directories(_core PRIVATE .)
target_link_libraries(_core PRIVATE eddyflow eddyflow_internal protobuf::libprotobuf)
add_dependencies(_core eddyflow_codegen)

if(SKBUILD)
  install(TARGETS _core eddyflow eddyflow_codegen LIBRARY DESTINATION eddyflow)
else()
  # A checkout is installed in editable mode, and finds the extension among its sources.
  set_target_properties(_core PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}/eddyflow)
endif()
