# What `cmake --install` installs, and the Debian package of it.

include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

# Libraries from outside the system's folders, such as a conda environment's, are found again.
set_target_properties(sparseflow_library sparseflow_cli PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
install(TARGETS sparseflow_cli DESTINATION bin)
if(TARGET sparseflow_mpi)
  install(TARGETS sparseflow_mpi DESTINATION lib/sparseflow)
endif()
install(TARGETS sparseflow_library sparseflow_headers EXPORT sparseflow
  INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/sparseflow)
install(DIRECTORY pipeline nodes DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/sparseflow
  FILES_MATCHING PATTERN *.hpp)
install(DIRECTORY configs examples DESTINATION share/sparseflow PATTERN __pycache__ EXCLUDE)
install(DIRECTORY docs DESTINATION ${CMAKE_INSTALL_DOCDIR})
install(FILES README.md CHANGELOG.md LICENSE DESTINATION ${CMAKE_INSTALL_DOCDIR})

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/sparseflow)
write_basic_package_version_file(sparseflow-config-version.cmake COMPATIBILITY SameMajorVersion)
install(EXPORT sparseflow FILE targets.cmake NAMESPACE sparseflow:: DESTINATION ${package_dir})
install(FILES cmake/sparseflow-config.cmake ${PROJECT_BINARY_DIR}/sparseflow-config-version.cmake
  DESTINATION ${package_dir})

set(CPACK_GENERATOR DEB)
set(CPACK_STRIP_FILES ON)
set(CPACK_PACKAGE_CONTACT "The sparseflow developers")
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION science)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
# Debian's other builds of OpenBLAS would satisfy the linker, but the serial one is refused.
set(CPACK_DEBIAN_PACKAGE_DEPENDS libopenblas0-pthread)
set(CPACK_DEBIAN_PACKAGE_SUGGESTS "libfmt-dev, libxtensor-dev, nlohmann-json3-dev, openmpi-bin")
include(CPack)
