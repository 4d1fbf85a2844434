add_executable(bench_workloads workloads.cc)
target_link_libraries(bench_workloads PRIVATE weft::frontend)
target_compile_options(bench_workloads PRIVATE -O0)
weft_warnings(bench_workloads)

add_executable(bench_session_step session_step.cc)
target_link_libraries(bench_session_step PRIVATE weft::runtime)
weft_warnings(bench_session_step)
