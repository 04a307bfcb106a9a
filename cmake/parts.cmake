function(qbridge_report_missing dependency)
  message(FATAL_ERROR "qbridge needs the development files of ${dependency}. On Debian or Ubuntu, "
                      "${PROJECT_SOURCE_DIR}/scripts/install-packages build installs them all.")
endfunction()

# qbridge_uses(TARGET MODULE...): links TARGET with each pkg-config MODULE.
function(qbridge_uses target)
  foreach(module IN LISTS ARGN)
    string(REGEX MATCH "^[A-Za-z0-9-]+" name "${module}")
    string(MAKE_C_IDENTIFIER "qbridge_${name}" prefix)
    pkg_check_modules(${prefix} QUIET IMPORTED_TARGET GLOBAL ${module})
    if(NOT ${prefix}_FOUND)
      qbridge_report_missing(${module})
    endif()
    target_link_libraries(${target} PRIVATE PkgConfig::${prefix})
  endforeach()
endfunction()

# qbridge_uses_library(TARGET NAME): links TARGET with libNAME, which has the header NAME.h and no
# pkg-config module.
function(qbridge_uses_library target name)
  find_path(qbridge_${name}_INCLUDE_DIR ${name}.h)
  find_library(qbridge_${name}_LIBRARY ${name})
  if(NOT qbridge_${name}_INCLUDE_DIR OR NOT qbridge_${name}_LIBRARY)
    qbridge_report_missing(lib${name})
  endif()
  target_include_directories(${target} SYSTEM PRIVATE "${qbridge_${name}_INCLUDE_DIR}")
  target_link_libraries(${target} PRIVATE "${qbridge_${name}_LIBRARY}")
endfunction()

# qbridge_part(TARGET OPTION DIRECTORY FILES MODULE...): declares an optional component. If OPTION is
# off, DIRECTORY/stub.c replaces the sources in DIRECTORY that match the regular expression FILES.
function(qbridge_part target option directory files)
  get_target_property(sources ${target} SOURCES)
  if(${option})
    list(FILTER sources EXCLUDE REGEX "/${directory}/stub\\.c$")
    qbridge_uses(${target} ${ARGN})
  else()
    list(FILTER sources EXCLUDE REGEX "/${directory}/(${files})\\.c$")
    list(APPEND sources "${CMAKE_CURRENT_SOURCE_DIR}/${directory}/stub.c")
    list(REMOVE_DUPLICATES sources)
  endif()
  set_target_properties(${target} PROPERTIES SOURCES "${sources}")
endfunction()

# qbridge_embed(TARGET DIRECTORY FUNCTION HEADER): FUNCTION returns the text of each file in DIRECTORY.
function(qbridge_embed target directory function header)
  set(script "${PROJECT_SOURCE_DIR}/cmake/embed.cmake")
  file(GLOB_RECURSE files CONFIGURE_DEPENDS "${directory}/*")
  # A deleted file changes only this list.
  file(CONFIGURE OUTPUT ${function}.files CONTENT "${files}" @ONLY)
  add_custom_command(
    OUTPUT ${function}.c
    COMMAND "${CMAKE_COMMAND}" "-DDIRECTORY=${directory}" -DFUNCTION=${function} -DHEADER=${header}
            -DOUTPUT=${function}.c -P "${script}"
    DEPENDS ${files} "${CMAKE_CURRENT_BINARY_DIR}/${function}.files" "${script}"
    VERBATIM)
  target_sources(${target} PRIVATE "${CMAKE_CURRENT_BINARY_DIR}/${function}.c")
endfunction()
