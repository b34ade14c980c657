foreach(example custom_node custom_solver)
  add_executable(${example} ${example}.cpp)
  target_link_libraries(${example} PRIVATE sparseflow::sparseflow)
  add_test(NAME "example: ${example}" COMMAND sh -c
    [[rm -rf "$2" && "$0" "$1" "$2" && test -s "$2/model/dictionary.png"]]
    $<TARGET_FILE:${example}> ${CMAKE_CURRENT_SOURCE_DIR}/data/photos
    ${CMAKE_CURRENT_BINARY_DIR}/${example}_out)
endforeach()
