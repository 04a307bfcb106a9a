option(QBRIDGE_FUZZ "Link the fuzz targets with libFuzzer, which needs clang" OFF)

# The fuzz targets, with all of the command's code except main().
file(GLOB targets CONFIGURE_DEPENDS targets/*.c)
set(main "${PROJECT_SOURCE_DIR}/bridge/cli/main.c")
set_source_files_properties("${main}" PROPERTIES
  COMPILE_DEFINITIONS main=unused_main COMPILE_OPTIONS -Wno-missing-prototypes)
add_library(fuzz_targets OBJECT fuzz.c row.c ${targets} "${main}")
target_include_directories(fuzz_targets PUBLIC ..)
target_link_libraries(fuzz_targets PUBLIC qbridge_bridge PkgConfig::qbridge_inih
  PkgConfig::qbridge_libcurl PkgConfig::qbridge_libmicrohttpd PkgConfig::qbridge_odbcinst)
target_sources(fuzz_targets INTERFACE "$<FILTER:$<TARGET_OBJECTS:qbridge_cli>,EXCLUDE,/main\\.c\\.o$>")
foreach(function child_validate_job qbr_node_describe qbr_server_check wordexp
                 realpath SQLGetPrivateProfileString remote_connection_set_target)
  target_link_options(fuzz_targets INTERFACE -Wl,--wrap=${function})
endforeach()

add_executable(fuzz_replay replay.c)
target_link_libraries(fuzz_replay PRIVATE fuzz_targets harness)
qbridge_test(fuzz_replay fuzz_replay)

# Without libFuzzer, the entry point is still compiled, for the warnings and the linters.
if(NOT QBRIDGE_FUZZ)
  target_sources(fuzz_replay PRIVATE entry.c)
  target_compile_definitions(fuzz_replay PRIVATE FUZZ_TARGET=fuzz_pack)
  return()
endif()

add_custom_target(fuzzers)
foreach(source IN LISTS targets)
  get_filename_component(name "${source}" NAME_WE)
  add_executable(fuzz_${name} entry.c)
  target_compile_definitions(fuzz_${name} PRIVATE FUZZ_TARGET=fuzz_${name})
  target_link_libraries(fuzz_${name} PRIVATE fuzz_targets)
  target_link_options(fuzz_${name} PRIVATE -fsanitize=fuzzer)
  add_dependencies(fuzzers fuzz_${name})
endforeach()
