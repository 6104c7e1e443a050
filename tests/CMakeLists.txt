find_package(GTest REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS cpp/*.cc)
add_executable(eddyflow_tests ${sources})
target_link_libraries(eddyflow_tests PRIVATE eddyflow eddyflow_internal GTest::gtest_main)
add_dependencies(eddyflow_tests eddyflow_codegen)
add_test(NAME cpp COMMAND eddyflow_tests --gtest_brief=1)

add_executable(growing_loop ${PROJECT_SOURCE_DIR}/examples/growing_loop.cc)
target_link_libraries(growing_loop PRIVATE eddyflow::eddyflow)
add_test(NAME example COMMAND growing_loop)
