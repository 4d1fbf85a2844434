# The Python packages. The build makes them importable from its folder python/, where links stand for the sources.
# The component `python` installs them as they are in a wheel.

execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind CONFIG REQUIRED)

set(staged ${PROJECT_BINARY_DIR}/python)
file(GLOB_RECURSE python_files CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR}/python
  python/*.py python/*.pyi python/*/py.typed)
file(GLOB_RECURSE earlier_links ${staged}/*.py)
foreach(link ${earlier_links})
  file(REMOVE ${link})
endforeach()
set(for_wheel COMPONENT python EXCLUDE_FROM_ALL)
foreach(file ${python_files})
  cmake_path(GET file PARENT_PATH folder)
  file(MAKE_DIRECTORY ${staged}/${folder})
  file(CREATE_LINK ${PROJECT_SOURCE_DIR}/python/${file} ${staged}/${file} SYMBOLIC)
  install(FILES python/${file} DESTINATION ./${folder} ${for_wheel})
endforeach()
list(TRANSFORM python_files PREPEND ${PROJECT_SOURCE_DIR}/python/)
file(MAKE_DIRECTORY ${staged}/weft/bin)
file(CREATE_LINK ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/weft ${staged}/weft/bin/weft SYMBOLIC)

# weft_python_module(package library [folder...]) builds PACKAGE._native from python/PACKAGE/native, on one of the shared
# libraries. It can include the headers of those folders.
function(weft_python_module package library)
  set(target weft_python_${package})
  file(GLOB sources CONFIGURE_DEPENDS python/${package}/native/*.cc)
  nanobind_add_module(${target} NB_SUPPRESS_WARNINGS NB_DOMAIN weft ${sources})
  set_target_properties(${target} PROPERTIES OUTPUT_NAME _native LIBRARY_OUTPUT_DIRECTORY ${staged}/${package})
  target_link_libraries(${target} PRIVATE weft_installed_${library} protobuf::libprotobuf ${WEFT_ABSEIL})
  target_include_directories(${target} PRIVATE python/native)
  target_include_directories(${target} SYSTEM PRIVATE ${generated})
  weft_folder_targets(folders ${ARGN})
  foreach(folder ${folders})
    target_include_directories(${target} PRIVATE $<TARGET_PROPERTY:${folder},INTERFACE_INCLUDE_DIRECTORIES>)
  endforeach()
  weft_warnings(${target})
  set_target_properties(${target} PROPERTIES INSTALL_RPATH $ORIGIN/../weft/lib INSTALL_RPATH_USE_LINK_PATH ON)
  install(TARGETS ${target} DESTINATION ${package} ${for_wheel})
endfunction()

weft_python_module(lbann frontend frontend/launcher)
target_compile_definitions(weft_python_lbann PRIVATE WEFT_HAS_CUDA=$<IF:$<BOOL:${WEFT_HAS_CUDA}>,true,false>)
weft_python_module(weft runtime proto/io runtime/comm runtime/data)
target_link_libraries(weft_python_weft PRIVATE MPI::MPI_CXX OpenMP::OpenMP_CXX ${CMAKE_DL_LIBS})

add_custom_command(
  OUTPUT ${staged}/lbann/schema.pb
  COMMAND protobuf::protoc --descriptor_set_out=${staged}/lbann/schema.pb --include_imports --include_source_info
          --proto_path=${PROJECT_SOURCE_DIR} ${schema_files}
  DEPENDS ${schema_files}
  VERBATIM)
set(lbann_stubs ${staged}/lbann/_classes.pyi ${staged}/lbann/ops.pyi ${staged}/lbann/_native.pyi)
add_custom_command(
  OUTPUT ${lbann_stubs}
  COMMAND ${Python_EXECUTABLE} -B -m lbann._stubs
  COMMAND ${Python_EXECUTABLE} -B -m nanobind.stubgen --quiet --module lbann._native
  DEPENDS weft_python_lbann ${staged}/lbann/schema.pb ${python_files}
  WORKING_DIRECTORY ${staged}
  COMMENT "Writing the type stubs of lbann"
  VERBATIM)
add_custom_target(weft_python ALL DEPENDS ${lbann_stubs} weft weft_python_weft)

install(FILES ${staged}/lbann/schema.pb ${lbann_stubs} DESTINATION lbann ${for_wheel})
install(TARGETS weft DESTINATION weft/bin ${for_wheel})
foreach(name core frontend runtime)
  set(target weft_installed_${name})
  install(TARGETS ${target} LIBRARY DESTINATION weft/lib ${for_wheel} NAMELINK_SKIP)
  # A wheel cannot hold links, so the library takes the name by which it is loaded.
  set(folder "\$ENV{DESTDIR}\${CMAKE_INSTALL_PREFIX}/weft/lib")
  install(CODE "file(RENAME \"${folder}/$<TARGET_FILE_NAME:${target}>\" \"${folder}/$<TARGET_SONAME_FILE_NAME:${target}>\")"
    ${for_wheel})
endforeach()
