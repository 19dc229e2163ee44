# cmake -S . -B build -DCMAKE_PREFIX_PATH=DIR, where DIR is the tree from `./dev install DIR`.

cmake_minimum_required(VERSION 3.16)
project(opserve_example CXX)

find_package(opserve 0.1 REQUIRED)
add_executable(max_pool max_pool.cc)
target_link_libraries(max_pool PRIVATE opserve::client)

find_package(GTest)
if(TARGET GTest::gmock_main)
  add_executable(mindspore_test mindspore_test.cc)
  target_link_libraries(mindspore_test PRIVATE opserve::client GTest::gmock_main)
endif()
