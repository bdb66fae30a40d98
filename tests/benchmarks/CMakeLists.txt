find_package(benchmark REQUIRED)
file(GLOB sources CONFIGURE_DEPENDS *_benchmark.cc)
add_executable(sce_benchmarks ${sources})
target_link_libraries(sce_benchmarks PRIVATE benchmark::benchmark_main sce_run
                                             nlohmann_json::nlohmann_json)
# Only that they run: no test judges a time.
add_test(NAME benchmarks COMMAND sce_benchmarks --benchmark_min_time=0
                                 "--benchmark_filter=Crossover|Resolve|Estimate|Emit|workers:1.problems:1")
