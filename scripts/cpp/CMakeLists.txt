cmake_minimum_required(VERSION 3.18)
project(classify CXX)

# TORCH is libtorch's folder, or the installed torch package. find_package(Torch) would
# demand the CUDA toolkit for a CUDA build, so the CPU libraries are linked directly.
find_library(TORCH_CPU torch_cpu PATHS "${TORCH}/lib" NO_DEFAULT_PATH REQUIRED)
find_library(C10 c10 PATHS "${TORCH}/lib" NO_DEFAULT_PATH REQUIRED)

add_executable(classify classify.cpp)
target_compile_features(classify PRIVATE cxx_std_20)
target_include_directories(classify SYSTEM PRIVATE "${TORCH}/include" "${TORCH}/include/torch/csrc/api/include")
target_link_libraries(classify PRIVATE "${TORCH_CPU}" "${C10}")
