# The product's object files, with the system functions that they call replaced at link time.
add_library(simulation_model OBJECT
  database.c fault_injection.c endpoints.c fiber.c heap.c invariants.c oracle.c locks.c process.c scenario.c
  schedule.c scheduler.c session.c store.c system.c model.c)
target_link_libraries(simulation_model PUBLIC qbridge_bridge case_selection)
foreach(function IN ITEMS malloc calloc realloc free clock_gettime getrandom syscall pthread_create
                          pthread_join pthread_mutex_lock pthread_mutex_unlock xa_mark_crash_point)
  target_link_options(simulation_model INTERFACE -Wl,--wrap=${function})
endforeach()

foreach(program IN ITEMS campaign cases)
  add_executable(simulation_${program} ${program}.c)
  target_link_libraries(simulation_${program} PRIVATE simulation_model)
  qbridge_test(simulation_${program} simulation_${program})
endforeach()

add_executable(simulation_assumptions assumptions.c)
target_link_libraries(simulation_assumptions PRIVATE harness)
qbridge_test(simulation_assumptions simulation_assumptions)
