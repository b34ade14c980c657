find_package(Catch2 REQUIRED)

file(GLOB test_sources CONFIGURE_DEPENDS support/*.cpp pipeline/*.cpp nodes/*.cpp cli/*.cpp)
add_executable(sparseflow_tests ${test_sources})
target_link_libraries(sparseflow_tests PRIVATE
  sparseflow sparseflow_opencv hwy::hwy Catch2::Catch2 PkgConfig::FORMATS)
target_compile_definitions(sparseflow_tests PRIVATE
  SPARSEFLOW_SOURCE_DIR="${PROJECT_SOURCE_DIR}"
  SPARSEFLOW_PROGRAM="$<TARGET_FILE:sparseflow_cli>")
# The tests' reference loops are small, and higher levels double the build time.
target_compile_options(sparseflow_tests PRIVATE -O1)
target_precompile_headers(sparseflow_tests PRIVATE support/support.hpp)
set_source_files_properties(support/main.cpp PROPERTIES SKIP_PRECOMPILE_HEADERS ON)
add_dependencies(sparseflow_tests sparseflow_cli)

list(APPEND CMAKE_MODULE_PATH ${Catch2_DIR})
include(Catch)
catch_discover_tests(sparseflow_tests PROPERTIES SKIP_REGULAR_EXPRESSION "skipped:")

add_executable(time_solver benchmarks/time_solver.cpp)
target_link_libraries(time_solver PRIVATE sparseflow)

# Compiled by every build, so that it keeps up with the readers. Only the fuzz preset links it.
add_library(fuzz_targets OBJECT fuzz/targets.cpp)
target_link_libraries(fuzz_targets PUBLIC sparseflow sparseflow_opencv)
if(CMAKE_CXX_FLAGS MATCHES fuzzer)
  add_executable(fuzz)
  target_link_libraries(fuzz PRIVATE fuzz_targets -fsanitize=fuzzer)
endif()
