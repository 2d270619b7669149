# cmake -B build -DCMAKE_C_COMPILER=clang-19 && cmake --build build
# offlane check -- ctest --test-dir build

cmake_minimum_required(VERSION 3.21)
project(heat LANGUAGES C)
enable_testing()

set(OFFLOAD -g -fopenmp -fopenmp-targets=x86_64-pc-linux-gnu)
add_executable(heat heat.c)
target_compile_options(heat PRIVATE ${OFFLOAD})
target_link_options(heat PRIVATE ${OFFLOAD})
add_test(NAME heat COMMAND heat)
