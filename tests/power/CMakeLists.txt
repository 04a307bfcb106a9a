# A build of the command with simulated power loss and allocation failures.
file(GLOB sources CONFIGURE_DEPENDS injection/*.c)
add_executable(qbridge-system-faults ${sources})
target_include_directories(qbridge-system-faults PRIVATE ..)
target_link_libraries(qbridge-system-faults PRIVATE qbridge_cli)
foreach(function xa_mark_crash_point sqlite3_open_v2 sqlite3_close
                 malloc calloc realloc strdup strndup asprintf vasprintf)
  target_link_options(qbridge-system-faults PRIVATE -Wl,--wrap=${function})
endforeach()
set_target_properties(qbridge-system-faults PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}")

add_library(power STATIC disk.c oracle.c)
target_link_libraries(power PUBLIC harness PRIVATE PkgConfig::qbridge_libpq)

foreach(name cuts failures suspension upgrade)
  add_executable(power_${name} ${name}.c)
  target_link_libraries(power_${name} PRIVATE power)
  add_dependencies(power_${name} qbridge-system-faults)
  qbridge_test(power_${name} power_${name})
endforeach()
