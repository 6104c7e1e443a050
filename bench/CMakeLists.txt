add_executable(bench_api api.cc)
target_link_libraries(bench_api PRIVATE eddyflow::eddyflow)
