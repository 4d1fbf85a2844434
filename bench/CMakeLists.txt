add_executable(bench_workloads workloads.cc)
target_link_libraries(bench_workloads PRIVATE weft::frontend)
target_compile_options(bench_workloads PRIVATE -O0)
weft_warnings(bench_workloads)
