# Adds the CUDA kernels to the `ops` target, as POINTNET2_CUDA says. See docs/gpu.md.
set(POINTNET2_CUDA "$ENV{POINTNET2_CUDA}" CACHE STRING "Build the CUDA kernels: AUTO (the default), ON or OFF")
string(TOUPPER "${POINTNET2_CUDA}" cuda_mode)
if(cuda_mode MATCHES "^(OFF|0|NO|FALSE)$")
  return()
elseif(cuda_mode MATCHES "^(ON|1|YES|TRUE)$")
  set(cuda_required TRUE)
elseif(NOT cuda_mode MATCHES "^(AUTO)?$")
  message(FATAL_ERROR "POINTNET2_CUDA must be AUTO, ON or OFF. Received: ${POINTNET2_CUDA}")
endif()

macro(go_without_cuda level reason)
  if(cuda_required)
    message(FATAL_ERROR "POINTNET2_CUDA is ON, but ${reason}")
  endif()
  message(${level} "Building without CUDA kernels: ${reason}")
  return()
endmacro()

if(CMAKE_CUDA_COMPILER)
  set(nvcc ${CMAKE_CUDA_COMPILER})
elseif(NOT "$ENV{CUDACXX}" STREQUAL "")
  set(nvcc $ENV{CUDACXX})
else()
  find_program(nvcc nvcc HINTS ENV CUDA_HOME ENV CUDA_PATH PATHS /usr/local/cuda /opt/cuda
    PATH_SUFFIXES bin NO_CACHE)
endif()
if(NOT nvcc)
  go_without_cuda(STATUS "nvcc was not found. Put it on PATH or name it in CUDACXX.")
endif()

if(NOT nvcc STREQUAL POINTNET2_WORKING_NVCC)
  set(probe_options -DCMAKE_CUDA_COMPILER=${nvcc} -DCMAKE_MAKE_PROGRAM=${CMAKE_MAKE_PROGRAM})
  foreach(setting CMAKE_CUDA_HOST_COMPILER CMAKE_CUDA_FLAGS)
    if(${setting})
      list(APPEND probe_options -D${setting}=${${setting}})
    endif()
  endforeach()
  execute_process(
    COMMAND ${CMAKE_COMMAND} --fresh -G ${CMAKE_GENERATOR} ${probe_options}
      -S ${CMAKE_CURRENT_LIST_DIR}/cuda_probe -B ${PROJECT_BINARY_DIR}/cuda_probe
    OUTPUT_QUIET ERROR_VARIABLE complaint RESULT_VARIABLE failed)
  if(failed)
    go_without_cuda(WARNING "${nvcc} cannot build them.\n${complaint}")
  endif()
  set(POINTNET2_WORKING_NVCC ${nvcc} CACHE INTERNAL "")
endif()

# Machine code for each generation that this nvcc knows, and PTX for those to come.
if(NOT CMAKE_CUDA_ARCHITECTURES AND "$ENV{CUDAARCHS}" STREQUAL "")
  set(CMAKE_CUDA_ARCHITECTURES all-major CACHE STRING "CUDA architectures")
endif()
if(NOT CMAKE_CUDA_COMPILER)
  set(CMAKE_CUDA_COMPILER ${nvcc} CACHE FILEPATH "CUDA compiler" FORCE)
endif()
set(CMAKE_CUDA_STANDARD 17)
set(CMAKE_CUDA_VISIBILITY_PRESET hidden)
# So that the library loads where there is no CUDA, and whichever version TensorFlow brings.
set(CMAKE_CUDA_RUNTIME_LIBRARY Static)
enable_language(CUDA)
message(STATUS "Building CUDA kernels for: ${CMAKE_CUDA_ARCHITECTURES}")

add_library(cuda_kernels STATIC
  tf_ops/grouping/grouping.cu
  tf_ops/interpolation/interpolation.cu
  tf_ops/interpolation/ordered_scatter.cu
  tf_ops/sampling/sampling.cu)
target_include_directories(cuda_kernels PRIVATE ${PROJECT_SOURCE_DIR})
# TensorFlow's CPU threads flush denormals too, and the distances must agree.
target_compile_options(cuda_kernels PRIVATE --ftz=true -Wno-deprecated-gpu-targets -Xcompiler=-Wall,-Wextra)

target_sources(ops PRIVATE tf_ops/common/op_gpu.cc)
target_compile_definitions(ops PRIVATE POINTNET2_CUDA)
target_link_libraries(ops PRIVATE cuda_kernels)
# Keeps this CUDA runtime apart from any other in the process.
target_link_options(ops PRIVATE LINKER:--exclude-libs,ALL)
