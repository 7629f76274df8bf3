# Builds the examples against an installed rawpmc:
#   cmake -S examples/c -B build -DCMAKE_PREFIX_PATH=PREFIX && cmake --build build
cmake_minimum_required(VERSION 3.16)
project(rawpmc-examples LANGUAGES C CXX)

if(NOT TARGET rawpmc::rawpmc)
    find_package(rawpmc 0.1 REQUIRED)
endif()
find_package(Threads REQUIRED)

foreach(source sort.c regions.c work.c scopes.cpp benchmarks.cpp metrics_sort.cpp perfevent_threads.cpp
        perf_recorder.c)
    get_filename_component(name ${source} NAME_WE)
    add_executable(${name} ${source})
    target_link_libraries(${name} PRIVATE rawpmc::rawpmc Threads::Threads)
endforeach()

find_package(OpenMP COMPONENTS C)
if(OpenMP_C_FOUND)
    add_executable(openmp openmp.c)
    target_link_libraries(openmp PRIVATE rawpmc::rawpmc OpenMP::OpenMP_C)
endif()

find_package(benchmark QUIET)
if(benchmark_FOUND)
    add_executable(google_benchmark google_benchmark.cpp)
    target_link_libraries(google_benchmark PRIVATE rawpmc::rawpmc benchmark::benchmark)
endif()
