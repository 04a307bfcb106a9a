set(schemas_dir "${PROJECT_SOURCE_DIR}/schemas")
file(GLOB_RECURSE schemas CONFIGURE_DEPENDS "${schemas_dir}/*")
add_custom_command(
  OUTPUT schemas.c
  COMMAND "${CMAKE_COMMAND}" "-DDIRECTORY=${schemas_dir}" -DOUTPUT=schemas.c
          -P "${PROJECT_SOURCE_DIR}/cmake/embed.cmake"
  DEPENDS ${schemas} "${PROJECT_SOURCE_DIR}/cmake/embed.cmake"
  VERBATIM)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
if(NOT QBRIDGE_HTTP AND NOT QBRIDGE_RABBITMQ)
  list(FILTER sources EXCLUDE REGEX "/libcurl\\.c$")
endif()
add_library(qbridge_connectors STATIC ${sources} schemas.c)
target_include_directories(qbridge_connectors PUBLIC .)
target_link_libraries(qbridge_connectors PUBLIC qbridge_xa m)
qbridge_uses(qbridge_connectors libpq>=14 sqlite3>=3.37 expat uuid yajl>=2.1)
target_link_libraries(qbridge_connectors INTERFACE PkgConfig::qbridge_sqlite3)
qbridge_part(qbridge_connectors QBRIDGE_ODBC odbc "[a-z_]+" odbc odbcinst inih)
qbridge_part(qbridge_connectors QBRIDGE_HTTP remote "link|credentials" libcurl>=7.68)
qbridge_part(qbridge_connectors QBRIDGE_RABBITMQ rabbitmq "[a-z_]+"
             librabbitmq>=0.11 libcurl>=7.68 nettle)
