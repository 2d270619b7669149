# Names no architecture, so the build has to find one.

cmake_minimum_required(VERSION 3.21)
project(plugin LANGUAGES CXX)
find_package(hip REQUIRED)

set_source_files_properties(plugin.hip PROPERTIES LANGUAGE CXX)
add_library(plugin SHARED plugin.hip)
target_link_libraries(plugin hip::device)
