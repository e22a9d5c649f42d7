# Configures only if nvcc can build the kernels. It is a project of its own because CMake cannot carry on
# after enabling a language has failed.
cmake_minimum_required(VERSION 3.24)
project(cuda_probe LANGUAGES CUDA)

if(CMAKE_CUDA_COMPILER_VERSION VERSION_LESS 12)
  message(FATAL_ERROR "CUDA 12 or later is needed. Found: ${CMAKE_CUDA_COMPILER_VERSION}")
endif()

set(CMAKE_CUDA_STANDARD 17)
file(WRITE ${PROJECT_BINARY_DIR}/probe.cu
  "#include <functional>\n#include <cub/version.cuh>\nint main() { return cudaGetLastError(); }\n")
try_compile(works ${PROJECT_BINARY_DIR}/try ${PROJECT_BINARY_DIR}/probe.cu OUTPUT_VARIABLE output)
if(NOT works)
  message(FATAL_ERROR "${output}")
endif()
