# cmake -B build -DCMAKE_CXX_COMPILER=hipcc -DCMAKE_CXX_FLAGS="-g -O0" && cmake --build build
# offlane check --sarif findings.sarif --coverage coverage.info -- ctest --test-dir build

cmake_minimum_required(VERSION 3.21)
project(filters LANGUAGES CXX)
find_package(hip REQUIRED)
enable_testing()

set_source_files_properties(filters.hip PROPERTIES LANGUAGE CXX)
add_executable(filters filters.hip)
target_link_libraries(filters hip::device)
add_test(NAME clips COMMAND filters clips)
add_test(NAME smooths COMMAND filters smooths)
