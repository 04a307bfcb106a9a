# Fault injection that a test can enable, and a build of the command with fault injection.
add_library(faults OBJECT inject.c)
target_link_options(faults INTERFACE -Wl,--wrap=xa_mark_crash_point)
add_executable(qbridge-faulty)
target_link_libraries(qbridge-faulty PRIVATE qbridge_cli faults)
set_target_properties(qbridge-faulty PROPERTIES
  ENABLE_EXPORTS ON RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}")
