cmake_minimum_required(VERSION 3.25)
project(sparseflow VERSION 0.3.0 LANGUAGES CXX
  DESCRIPTION "Learns sparse-coding dictionaries from streams of images and movie frames")

option(SPARSEFLOW_TESTS "Build the tests, examples and benchmarks" ${PROJECT_IS_TOP_LEVEL})
option(SPARSEFLOW_INSTALL "Provide the install and package targets" ${PROJECT_IS_TOP_LEVEL})
if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:-Wall;-Wextra;-Wpedantic>")

# The conda environment of environment.yml goes before the system's own libraries.
if(EXISTS "$ENV{CONDA_PREFIX}/include/xtensor-blas" AND DEFINED ENV{CONDA_PREFIX})
  list(APPEND CMAKE_PREFIX_PATH $ENV{CONDA_PREFIX})
endif()
find_package(CLI11 REQUIRED)
find_package(fmt REQUIRED GLOBAL)
find_package(hwy REQUIRED)
find_package(nlohmann_json REQUIRED GLOBAL)
find_package(PkgConfig REQUIRED)
find_package(TBB REQUIRED)
find_package(xtensor REQUIRED GLOBAL)
set(BLA_VENDOR OpenBLAS)
find_package(xtensor-blas REQUIRED)
pkg_check_modules(FFTW REQUIRED IMPORTED_TARGET fftw3f)
pkg_check_modules(TIFF REQUIRED IMPORTED_TARGET libtiff-4>=4.5)
pkg_check_modules(FORMATS REQUIRED IMPORTED_TARGET libjpeg libzip zlib)
pkg_check_modules(LIBAV REQUIRED IMPORTED_TARGET libavformat libavcodec libavutil libswscale)

add_library(sparseflow_dependencies INTERFACE)
target_link_libraries(sparseflow_dependencies INTERFACE
  hwy::hwy PkgConfig::FFTW PkgConfig::FORMATS PkgConfig::LIBAV PkgConfig::TIFF TBB::tbb xtensor-blas)
# Finds a header, perhaps in a sub-folder, and the libraries after it. Debian has a serial HDF5
# beside those for MPI.
function(sparseflow_depend header folders)
  string(MAKE_C_IDENTIFIER ${header} name)
  find_path(SPARSEFLOW_${name} ${header} PATH_SUFFIXES ${folders} REQUIRED)
  target_include_directories(sparseflow_dependencies SYSTEM INTERFACE ${SPARSEFLOW_${name}})
  foreach(library ${ARGN})
    find_library(SPARSEFLOW_lib${library} NAMES ${library}_serial ${library} REQUIRED)
    target_link_libraries(sparseflow_dependencies INTERFACE ${SPARSEFLOW_lib${library}})
  endforeach()
endfunction()
sparseflow_depend(hdf5.h hdf5/serial hdf5)
sparseflow_depend(lbfgs.h . lbfgs)
# OpenCV's own CMake package needs all of its modules installed; three are enough here.
sparseflow_depend(opencv2/imgcodecs.hpp "opencv4;opencv5" opencv_core opencv_imgproc opencv_imgcodecs)

# The sources are compiled once. The program holds them itself, and other programs get a shared
# library, for which they need only the libraries that its headers name.
add_library(sparseflow_headers INTERFACE)
target_compile_features(sparseflow_headers INTERFACE cxx_std_20)
target_include_directories(sparseflow_headers INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}>)
target_link_libraries(sparseflow_headers INTERFACE fmt::fmt nlohmann_json::nlohmann_json xtensor)

file(GLOB_RECURSE library_sources CONFIGURE_DEPENDS pipeline/*.cpp nodes/*.cpp)
list(FILTER library_sources EXCLUDE REGEX "/(subspace/cuda|team/mpi)/[^/]*$")
add_library(sparseflow_objects OBJECT ${library_sources})
# A compiler that may fuse a * b + c does so differently in the copies of a loop between which it
# chooses by the arrays' addresses, and then equal runs no longer give equal bits.
target_compile_options(sparseflow_objects PRIVATE
  "$<$<COMPILE_LANGUAGE:CXX>:-ffp-contract=off;-fno-math-errno;-fno-semantic-interposition>")
target_link_libraries(sparseflow_objects PUBLIC sparseflow_headers sparseflow_dependencies)
target_precompile_headers(sparseflow_objects PRIVATE
  $<$<COMPILE_LANGUAGE:CXX>:${PROJECT_SOURCE_DIR}/pipeline/registry.hpp>)

include(CheckLanguage)
check_language(CUDA)
include(CMakeDependentOption)
cmake_dependent_option(SPARSEFLOW_CUDA "Build the CUDA back end" ON CMAKE_CUDA_COMPILER OFF)
set(cuda_dir nodes/subspace/cuda)
if(SPARSEFLOW_CUDA)
  set(CMAKE_CUDA_ARCHITECTURES all-major CACHE STRING "The GPUs to compile for")
  enable_language(CUDA)
  find_package(CUDAToolkit REQUIRED)
  # The kernels stand alone, so that nvcc sees none of the other libraries.
  add_library(sparseflow_kernels STATIC ${cuda_dir}/solver_kernels.cu ${cuda_dir}/update_kernels.cu)
  target_compile_features(sparseflow_kernels PRIVATE cuda_std_17)
  target_include_directories(sparseflow_kernels PRIVATE ${PROJECT_SOURCE_DIR})
  target_sources(sparseflow_objects PRIVATE
    ${cuda_dir}/device.cpp ${cuda_dir}/statistics.cpp ${cuda_dir}/solver.cpp)
  set_source_files_properties(${cuda_dir}/device.cpp PROPERTIES
    COMPILE_DEFINITIONS SPARSEFLOW_CUDA_LIBRARIES="${CUDAToolkit_LIBRARY_DIR}")
  target_link_libraries(sparseflow_objects PRIVATE sparseflow_kernels CUDA::cudart_static)
else()
  target_sources(sparseflow_objects PRIVATE ${cuda_dir}/absent.cpp)
endif()

# Not named sparseflow, which Ninja would take for the file of the program.
add_library(sparseflow_library SHARED)
add_library(sparseflow::sparseflow ALIAS sparseflow_library)
set_target_properties(sparseflow_library PROPERTIES OUTPUT_NAME sparseflow EXPORT_NAME sparseflow
  SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})
target_link_libraries(sparseflow_library PUBLIC sparseflow_headers PRIVATE sparseflow_objects)

file(GLOB_RECURSE cli_sources CONFIGURE_DEPENDS cli/*.cpp)
add_executable(sparseflow_cli ${cli_sources})
set_target_properties(sparseflow_cli PROPERTIES OUTPUT_NAME sparseflow)
set_source_files_properties(cli/main.cpp PROPERTIES
  COMPILE_DEFINITIONS SPARSEFLOW_VERSION="${PROJECT_VERSION}")
# Nothing in it is hot, and higher levels double its build time.
target_compile_options(sparseflow_cli PRIVATE -O1)
target_precompile_headers(sparseflow_cli PRIVATE pipeline/json.hpp pipeline/run.hpp)
target_link_libraries(sparseflow_cli PRIVATE sparseflow_objects CLI11::CLI11)

option(SPARSEFLOW_MPI "Build the MPI module, if MPI is found" ${PROJECT_IS_TOP_LEVEL})
if(SPARSEFLOW_MPI)
  set(MPI_CXX_SKIP_MPICXX ON)
  find_package(MPI QUIET COMPONENTS CXX)
endif()
if(MPI_FOUND)
  add_library(sparseflow_mpi MODULE pipeline/team/mpi/mpi_network.cpp)
  set_target_properties(sparseflow_mpi PROPERTIES
    PREFIX "" OUTPUT_NAME mpi LIBRARY_OUTPUT_DIRECTORY lib/sparseflow INSTALL_RPATH_USE_LINK_PATH ON)
  target_link_libraries(sparseflow_mpi PRIVATE sparseflow_headers MPI::MPI_CXX)
  add_dependencies(sparseflow_cli sparseflow_mpi)
endif()

# The program finds the shipped pipelines in share/sparseflow, beside its own file or its folder.
file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/share/sparseflow)
foreach(folder configs examples)
  file(CREATE_LINK ${PROJECT_SOURCE_DIR}/${folder} ${PROJECT_BINARY_DIR}/share/sparseflow/${folder} SYMBOLIC)
endforeach()

if(SPARSEFLOW_INSTALL)
  include(cmake/install.cmake)
endif()
if(SPARSEFLOW_TESTS)
  enable_testing()
  add_subdirectory(examples)
  add_subdirectory(tests)
endif()
