file(GLOB sources CONFIGURE_DEPENDS client/*.c node/*.c forward/*.c job/*.c move/*.c process/*.c server/*.c
     verify/*.c)
add_library(qbridge_bridge STATIC ${sources})
target_include_directories(qbridge_bridge PUBLIC . include)
target_compile_definitions(qbridge_bridge PRIVATE QBRIDGE_VERSION="${PROJECT_VERSION}")
target_link_libraries(qbridge_bridge PUBLIC qbridge_connectors)
qbridge_uses(qbridge_bridge nettle)
if(QBRIDGE_HTTP)
  qbridge_embed(qbridge_bridge "${CMAKE_CURRENT_SOURCE_DIR}/server/console" qb_console_get_file server/console.h)
endif()
qbridge_part(qbridge_bridge QBRIDGE_HTTP server "[a-z_]+" libmicrohttpd>=0.9.71)

# The shared library that applications link. Exports only the public API.
add_library(qbridge_shared SHARED $<TARGET_OBJECTS:qbridge_bridge>)
add_library(qbridge::qbridge ALIAS qbridge_shared)
target_link_libraries(qbridge_shared PRIVATE qbridge_bridge)
target_include_directories(qbridge_shared INTERFACE
  "$<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>" "$<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/xa/include>")
set_target_properties(qbridge_shared PROPERTIES
  OUTPUT_NAME qbridge EXPORT_NAME qbridge VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR}
  LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}")

# The command may use only the public API and xa/base. Its include path has links to just those
# directories, so an include of any other header does not compile.
set(command_includes "${CMAKE_CURRENT_BINARY_DIR}/command_includes")
file(MAKE_DIRECTORY "${command_includes}")
foreach(directory bridge/cli bridge/supervisor xa/base)
  cmake_path(GET directory FILENAME name)
  file(CREATE_LINK "${PROJECT_SOURCE_DIR}/${directory}" "${command_includes}/${name}" SYMBOLIC)
endforeach()

file(GLOB sources CONFIGURE_DEPENDS cli/*.c supervisor/*.c)
add_library(qbridge_cli OBJECT ${sources})
target_include_directories(qbridge_cli PRIVATE "${command_includes}" include ../xa/include)
target_link_libraries(qbridge_cli INTERFACE qbridge_bridge)
qbridge_uses(qbridge_cli inih sqlite3>=3.37)

add_executable(qbridge)
target_link_libraries(qbridge PRIVATE qbridge_cli)
set_target_properties(qbridge PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}")

# The command links statically, which starts faster. This second link, against the shared library,
# fails if the command uses an internal symbol.
if(QBRIDGE_TESTS)
  add_executable(qbridge_public_link "$<TARGET_OBJECTS:qbridge_cli>"
                 "$<FILTER:$<TARGET_OBJECTS:qbridge_xa>,INCLUDE,/base/[^/]+$>")
  set_target_properties(qbridge_public_link PROPERTIES LINKER_LANGUAGE C)
  target_link_libraries(qbridge_public_link PRIVATE qbridge_shared Threads::Threads)
  qbridge_uses(qbridge_public_link inih sqlite3>=3.37)
endif()
