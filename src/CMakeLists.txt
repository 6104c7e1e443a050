file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cc)
file(GLOB codegen_sources CONFIGURE_DEPENDS codegen/*.cc)
file(GLOB simd_sources CONFIGURE_DEPENDS kernels/simd/*.cc)
list(REMOVE_ITEM sources ${codegen_sources} ${simd_sources})

# The vector kernels, once for each instruction set.
function(add_vector_kernels target table architecture)
  add_library(${target} OBJECT ${simd_sources})
  target_compile_definitions(${target} PRIVATE EDDYFLOW_KERNELS=${table})
  target_compile_options(${target} PRIVATE -O3 -fno-trapping-math -march=${architecture} -maes -mprfchw -mtune=generic ${ARGN})
  target_link_libraries(${target} PRIVATE eddyflow_internal)
endfunction()
add_vector_kernels(kernels_avx2 kAvx2Kernels haswell)
add_vector_kernels(kernels_avx512 kAvx512Kernels skylake-avx512 -mprefer-vector-width=512)

file(GLOB schemas CONFIGURE_DEPENDS codecs/*.proto)
set(generated ${PROJECT_BINARY_DIR}/generated)
file(MAKE_DIRECTORY ${generated})
foreach(schema ${schemas})
  get_filename_component(stem ${schema} NAME_WE)
  add_custom_command(
    OUTPUT ${generated}/codecs/${stem}.pb.cc ${generated}/codecs/${stem}.pb.h
    COMMAND protobuf::protoc --proto_path=${CMAKE_CURRENT_SOURCE_DIR} --cpp_out=${generated} ${schema}
    DEPENDS ${schemas})
  list(APPEND sources ${generated}/codecs/${stem}.pb.cc)
endforeach()

add_library(eddyflow SHARED ${sources})
add_library(eddyflow::eddyflow ALIAS eddyflow)
target_include_directories(eddyflow PUBLIC ${PROJECT_SOURCE_DIR}/include)
target_compile_features(eddyflow PUBLIC cxx_std_20)
target_link_libraries(eddyflow PRIVATE
  eddyflow_internal kernels_avx2 kernels_avx512 protobuf::libprotobuf ${HWY_LIBRARY} ${HWY_SORT_LIBRARY}
  ${ISAL_LIBRARY} ${SNAPPY_LIBRARY} ${RE2_LIBRARY} PNG::PNG ${CMAKE_DL_LIBS})
target_link_options(eddyflow PRIVATE LINKER:-Bsymbolic-functions)
set_source_files_properties(engine/compiler.cc PROPERTIES
  COMPILE_DEFINITIONS EDDYFLOW_CODEGEN_MODULE="$<TARGET_FILE_NAME:eddyflow_codegen>")

# LLVM is linked statically and hidden, so it can live beside another copy in one process.
add_library(eddyflow_codegen MODULE ${codegen_sources})
llvm_map_components_to_libnames(llvm_libraries orcjit passes nativecodegen)
target_include_directories(eddyflow_codegen SYSTEM PRIVATE ${LLVM_INCLUDE_DIRS})
target_link_libraries(eddyflow_codegen PRIVATE eddyflow eddyflow_internal ${llvm_libraries})
target_link_options(eddyflow_codegen PRIVATE
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/codegen/exports.map
  LINKER:--wrap=__cxa_atexit LINKER:--gc-sections LINKER:--as-needed)
