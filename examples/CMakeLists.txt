add_executable(custom_node custom_node.cpp)
target_link_libraries(custom_node PRIVATE sparseflow::sparseflow)

set(custom_node_out ${CMAKE_CURRENT_BINARY_DIR}/custom_node_out)
add_test(NAME "example: custom_node" COMMAND sh -c
  [[rm -rf "$2" && "$0" "$1" "$2" && test -s "$2/model/dictionary.png"]]
  $<TARGET_FILE:custom_node> ${CMAKE_CURRENT_SOURCE_DIR}/data/photos ${custom_node_out})
