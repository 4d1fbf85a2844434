# What `cmake --install` and CPack deliver. The libraries are shared ones there, so that a user's project needs none of
# weft's dependencies to compile.

include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

# weft_installed_library(name target...) joins the objects of weft_<name> and of those targets into libweft_<name>.so.
function(weft_installed_library name)
  set(target weft_installed_${name})
  add_library(${target} SHARED)
  get_target_property(folders weft_${name} WEFT_FOLDERS)
  foreach(part ${folders} ${ARGN})
    target_sources(${target} PRIVATE $<TARGET_OBJECTS:${part}>)
    add_dependencies(${target} ${part})
    get_target_property(libraries ${part} LINK_LIBRARIES)
    list(FILTER libraries EXCLUDE REGEX "^weft")
    target_link_libraries(${target} PRIVATE ${libraries})
  endforeach()
  target_link_options(${target} PRIVATE LINKER:--no-undefined)
  target_compile_features(${target} INTERFACE cxx_std_20)
  set_target_properties(${target} PROPERTIES
    OUTPUT_NAME weft_${name} EXPORT_NAME ${name} LINKER_LANGUAGE CXX LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib
    VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR}
    INSTALL_RPATH $ORIGIN INSTALL_RPATH_USE_LINK_PATH ON)
  install(TARGETS ${target} EXPORT weft INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
endfunction()

weft_installed_library(core weft_schema weft_folder_compiler_model_layers_lowerings)
weft_installed_library(frontend)
weft_installed_library(runtime weft_tensorboard)
get_target_property(core_libraries weft_installed_core LINK_LIBRARIES)
foreach(name frontend runtime)
  target_link_libraries(weft_installed_${name} PUBLIC weft_installed_core PRIVATE ${core_libraries})
endforeach()

set_target_properties(weft PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
install(TARGETS weft EXPORT weft)
install(FILES $<TARGET_FILE_DIR:weft>/lbann TYPE BIN)
install(DIRECTORY include/weft ${PROJECT_BINARY_DIR}/generated/weft TYPE INCLUDE)
install(FILES LICENSE README.md TYPE DOC)
install(DIRECTORY docs examples TYPE DOC)

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/weft)
install(EXPORT weft NAMESPACE weft:: FILE weft-config.cmake DESTINATION ${package_folder})
# A program that is written against one release works with every later one.
write_basic_package_version_file(weft-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${PROJECT_BINARY_DIR}/weft-config-version.cmake DESTINATION ${package_folder})

set(CPACK_GENERATOR TGZ DEB)
set(CPACK_PACKAGE_VENDOR "The weft developers")
set(CPACK_PACKAGE_CONTACT ${CPACK_PACKAGE_VENDOR})
set(CPACK_STRIP_FILES ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION science)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_DEPENDS "libopenblas0-openmp | liblapack.so.3") # It is loaded, not linked.
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS mpi-default-bin)
set(CPACK_SOURCE_GENERATOR "")
include(CPack)
