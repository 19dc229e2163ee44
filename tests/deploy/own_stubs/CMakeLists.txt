# A program that has the host's Protobuf and gRPC, and its own stubs of the inference protocol.

cmake_minimum_required(VERSION 3.16)
project(own_stubs CXX)

find_package(opserve REQUIRED)
find_package(Protobuf REQUIRED)
find_package(gRPC CONFIG REQUIRED)

add_library(stubs OBJECT inference.proto main.cc)
target_include_directories(stubs PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(stubs PRIVATE opserve::client gRPC::grpc++ protobuf::libprotobuf)
protobuf_generate(TARGET stubs)

# The loader gives each symbol to the first library that has it, so both orders must work.
add_executable(opserve_first $<TARGET_OBJECTS:stubs>)
target_link_libraries(opserve_first PRIVATE opserve::client gRPC::grpc++ protobuf::libprotobuf)
add_executable(opserve_last $<TARGET_OBJECTS:stubs>)
target_link_libraries(opserve_last PRIVATE gRPC::grpc++ protobuf::libprotobuf opserve::client)
