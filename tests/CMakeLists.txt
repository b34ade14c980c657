find_package(Catch2 REQUIRED)
# It writes and reads the MAT files against which the library's own code is checked.
find_library(SPARSEFLOW_libmatio matio REQUIRED)

file(GLOB test_sources CONFIGURE_DEPENDS support/*.cpp pipeline/*.cpp nodes/*.cpp cli/*.cpp)
add_executable(sparseflow_tests ${test_sources})
target_link_libraries(sparseflow_tests PRIVATE sparseflow_library sparseflow_dependencies Catch2::Catch2 ${SPARSEFLOW_libmatio})
target_compile_definitions(sparseflow_tests PRIVATE
  SPARSEFLOW_SOURCE_DIR="${PROJECT_SOURCE_DIR}"
  SPARSEFLOW_PROGRAM="$<TARGET_FILE:sparseflow_cli>")
if(TARGET sparseflow_mpi)
  set_source_files_properties(cli/mpi_test.cpp PROPERTIES
    COMPILE_DEFINITIONS SPARSEFLOW_MPIRUN="${MPIEXEC_EXECUTABLE}" SKIP_PRECOMPILE_HEADERS ON)
endif()
# The tests' reference loops are small, and higher levels double the build time.
target_compile_options(sparseflow_tests PRIVATE -O1)
target_precompile_headers(sparseflow_tests PRIVATE support/support.hpp)
set_source_files_properties(support/main.cpp PROPERTIES SKIP_PRECOMPILE_HEADERS ON)
add_dependencies(sparseflow_tests sparseflow_cli)

list(APPEND CMAKE_MODULE_PATH ${Catch2_DIR})
include(Catch)
catch_discover_tests(sparseflow_tests PROPERTIES SKIP_REGULAR_EXPRESSION "skipped:")

foreach(example custom_node custom_solver)
  add_test(NAME "example: ${example}" COMMAND sh -c
    [[rm -rf "$2" && "$0" "$1" "$2" && test -s "$2/model/dictionary.png"]]
    $<TARGET_FILE:${example}> ${PROJECT_SOURCE_DIR}/examples/data/photos ${example}_out)
endforeach()
add_test(NAME "example: push_frames" COMMAND sh -c [[rm -rf "$1" && "$0" "$1"]]
  $<TARGET_FILE:push_frames> push_frames_out)
add_test(NAME "example: solve_directly" COMMAND solve_directly)
# 100 frames of 256 patches are 100 batches, after the start; 300 more are replayed, perhaps from a new start. The codes are worked by hand.
set_tests_properties("example: push_frames" PROPERTIES
  PASS_REGULAR_EXPRESSION "^40[12] dictionaries. the last has 32 atoms of 64 values\n$")
set_tests_properties("example: solve_directly" PROPERTIES PASS_REGULAR_EXPRESSION
  "^subspace code -0.400 3.200, energy 76.500, certified\nLLC code 0.750 0.250 0.000\n$")

# These call other programs, which ./dev test installs.
function(has_test_modules result python)
  execute_process(COMMAND ${python} -c "import jsonschema, matplotlib, pandas" RESULT_VARIABLE failed ERROR_QUIET)
  if(failed)
    set(${result} FALSE PARENT_SCOPE)
  endif()
endfunction()
find_program(SPARSEFLOW_PYTHON python3 VALIDATOR has_test_modules)
if(SPARSEFLOW_PYTHON)
  file(GLOB pages RELATIVE ${PROJECT_SOURCE_DIR} CONFIGURE_DEPENDS ../README.md ../docs/*.md)
  foreach(page ${pages})
    add_test(NAME "manual: ${page}" COMMAND ${SPARSEFLOW_PYTHON} -B
      ${CMAKE_CURRENT_SOURCE_DIR}/manual/run_page.py ${PROJECT_BINARY_DIR} ${page})
  endforeach()
  add_test(NAME "manual: the schema" COMMAND ${SPARSEFLOW_PYTHON} -B
    ${CMAKE_CURRENT_SOURCE_DIR}/manual/check_schema.py $<TARGET_FILE:sparseflow_cli>)
else()
  message(WARNING "No Python with jsonschema, Matplotlib and pandas: the manual is not tested")
endif()
if(SPARSEFLOW_INSTALL)
  add_test(NAME "manual: installing" COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/manual/install)
  set_tests_properties("manual: installing" PROPERTIES TIMEOUT 1500)
endif()

add_executable(time_solver benchmarks/time_solver.cpp)
target_link_libraries(time_solver PRIVATE sparseflow_library hwy::hwy)

# Compiled by every build, so that it keeps up with the readers. Only the fuzz preset links it.
add_library(fuzz_targets OBJECT fuzz/targets.cpp)
target_link_libraries(fuzz_targets PUBLIC sparseflow_library sparseflow_dependencies)
if(CMAKE_CXX_FLAGS MATCHES fuzzer)
  add_executable(fuzz)
  target_link_libraries(fuzz PRIVATE fuzz_targets -fsanitize=fuzzer)
endif()
