pkg_check_modules(CMOCKA REQUIRED IMPORTED_TARGET cmocka)

add_subdirectory(harness/faults)

add_executable(fault-proxy harness/tools/fault_proxy.c)
target_link_libraries(fault-proxy PRIVATE Threads::Threads)
set_target_properties(fault-proxy PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}")

# Preloaded into the build without sanitizers.
add_library(small-disk MODULE harness/tools/small_disk.c)
target_compile_options(small-disk PRIVATE -fno-sanitize=all)
target_link_options(small-disk PRIVATE -fno-sanitize=all)
set_target_properties(small-disk PROPERTIES
  PREFIX "" C_VISIBILITY_PRESET default LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}")

# Sanitizers multiply memory use, so the tests that measure memory use a build without them.
set(QBRIDGE_UNSANITIZED_PROGRAM "${PROJECT_SOURCE_DIR}/build/qbridge" CACHE FILEPATH
    "A build of the command without sanitizers")

# Lets a test program list its cases and select some by name.
add_library(case_selection STATIC harness/cases.c)
target_include_directories(case_selection PUBLIC .)
target_link_libraries(case_selection PUBLIC PkgConfig::CMOCKA)
target_link_options(case_selection INTERFACE -Wl,--wrap=_cmocka_run_group_tests)

file(GLOB sources CONFIGURE_DEPENDS harness/*.c)
list(FILTER sources EXCLUDE REGEX "/cases\\.c$")
add_library(harness STATIC ${sources})
target_include_directories(harness PUBLIC .)
target_compile_definitions(harness PRIVATE
  SOURCE_DIR="${PROJECT_SOURCE_DIR}" BINARY_DIR="${PROJECT_BINARY_DIR}"
  UNSANITIZED_PROGRAM="${QBRIDGE_UNSANITIZED_PROGRAM}")
target_link_libraries(harness PUBLIC qbridge_bridge case_selection)

# The servers and files that the tests share.
set(fixture "${CMAKE_CURRENT_BINARY_DIR}/fixture")
foreach(action setup cleanup)
  add_test(NAME fixture_${action} COMMAND "${CMAKE_CURRENT_SOURCE_DIR}/harness/fixture" ${action} "${fixture}")
endforeach()
set_tests_properties(fixture_setup PROPERTIES FIXTURES_SETUP shared)
set_tests_properties(fixture_cleanup PROPERTIES FIXTURES_CLEANUP shared)

set(timeout_scale 1)
if(DEFINED ENV{TEST_TIMEOUT_SCALE})
  set(timeout_scale $ENV{TEST_TIMEOUT_SCALE})
endif()

# The programs that run under ThreadSanitizer.
set(threaded_programs api_groups api_peers api_processor api_queues integration_overlap)
# These programs have slow cases, or cases that run one at a time. They start first, so that no core
# is idle at the end.
set(slow_programs  faults_exchange faults_follow_mode integration_examples
                  integration_generated_schemas integration_overlap integration_packages)
# A long run starts the command over ten thousand times in each of these.
set(campaign_programs integration_generated_schemas power_failures)
# A broker takes seconds to start, so these programs take turns on one.
set(broker_programs rabbitmq faults_chaos)
# These programs ignore SCRATCH_TMPDIR, which may be on tmpfs. They depend on block allocation, inode
# reuse or the duration of fsync(), or they write large build trees.
set(disk_programs api_queues faults_chaos faults_corruption faults_exhaustion faults_group_kills
                  faults_lost_decisions faults_store integration_command integration_damage
                  integration_examples integration_operations integration_packages integration_peers
                  integration_released_formats)

# Sanitizers double the cost of a short command. These programs repeat paths that others run under
# sanitizers, so outside a long run their command has none.
set(repetitive_programs connector_generic-sqlite_marker connector_libpq_marker connector_mariadb_marker
                        connector_pgbouncer_marker connector_pgbouncer_xa connector_postgres_marker connector_postgres_xa
                        faults_atomic faults_chaos faults_competing_consumers faults_document_kills faults_group_kills
                        faults_replica faults_wal_kills)

# The programs that match repeat their scenarios for each database, driver, capture mode or kind of
# DDL. With TEST_SAMPLE_VARIANTS, which "tests/run" sets if it has no argument, they list every third
# case.
string(JOIN "|" variant_pattern "_(sync|wal|replica|apply|verify)" "^connector_(generic|pgbouncer|postgres)"
       "^(rabbitmq|faults_atomic_runs|integration_overlap|integration_webhooks)$")

# qbridge_test(NAME PROGRAM [ARGUMENT]...) registers each case of the program as the test NAME.CASE.
function(qbridge_test name)
  # "tests/run --newer-servers" selects by these labels. MySQL has neither sync nor xa.
  # Its driver shows the generic dialect no primary key, so that dialect refuses each offer there.
  set(labels "")
  if(name MATCHES "mysql|^connector_mariadb_marker$")
    list(APPEND labels mysql)
  elseif(NOT name MATCHES "^(unit|fuzz|simulation)_|^console$|^connector_.*(mariadb|sqlite)")
    list(APPEND labels newer-servers)
  endif()
  if(name IN_LIST threaded_programs)
    list(APPEND labels threaded)
  elseif(QBRIDGE_SANITIZE STREQUAL "thread")
    return() # Discovery runs each program, and this build has only the target "threaded".
  endif()

  set(timeout 1200)
  if(name IN_LIST campaign_programs)
    set(timeout 7200)
  endif()
  math(EXPR timeout "${timeout} * ${timeout_scale}")
  set(properties TIMEOUT ${timeout} FIXTURES_REQUIRED shared)
  if(name IN_LIST broker_programs)
    list(APPEND properties RESOURCE_LOCK rabbitmq COST 300)
  elseif(name MATCHES "kafka")
    list(APPEND properties RESOURCE_LOCK kafka COST 300)
  elseif(name IN_LIST slow_programs)
    list(APPEND properties COST 200)
  elseif(name MATCHES "^connector_")
    list(APPEND properties COST 100)
  endif()

  set(suppressions "${PROJECT_SOURCE_DIR}/tests/harness/leaks.supp")
  set(environment "TEST_FIXTURE=${fixture}" "LSAN_OPTIONS=print_suppressions=0:suppressions=${suppressions}")
  if(name IN_LIST disk_programs OR name MATCHES "^power_")
    list(APPEND environment SCRATCH_TMPDIR=)
  endif()
  if(name IN_LIST repetitive_programs)
    list(APPEND environment TEST_IS_REPETITIVE=1)
  elseif(name MATCHES "^(connector|faults|integration)_" AND NOT QBRIDGE_SANITIZE STREQUAL "thread"
         AND NOT name STREQUAL "faults_exhaustion") # Finds its preloaded library beside the command.
    list(APPEND environment TEST_IS_SAMPLED=1)
  endif()
  set(list_option --list)
  if(name MATCHES "${variant_pattern}")
    set(list_option --list-variants)
  endif()
  discover_tests(COMMAND ${ARGN}
    DISCOVERY_ARGS ${list_option} DISCOVERY_MATCH "^(.+)$"
    TEST_NAME "${name}.\\1" TEST_ARGS "\\1"
    TEST_PROPERTIES ${properties} LABELS "${labels}" ENVIRONMENT "${environment}")
endfunction()

add_subdirectory(fuzz)
add_subdirectory(power)

file(GLOB sources CONFIGURE_DEPENDS RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}"
     unit/*.c api/*.c integration/*.c faults/*.c)
foreach(source IN LISTS sources)
  string(REGEX REPLACE "^(.*)/(.*)\\.c$" "\\1_\\2" name "${source}")
  add_executable(${name} ${source})
  target_link_libraries(${name} PRIVATE harness)
  # These take minutes. tests/run --long sets this variable, and configures again.
  if(NOT name MATCHES "^(faults_cluster|faults_kafka_cluster|integration_kafka_connect)$" OR DEFINED ENV{LONG_TESTS})
    qbridge_test(${name} ${name})
  endif()
endforeach()
target_link_options(api_model PRIVATE -Wl,--wrap=qb_realtime_ms)
target_link_libraries(api_resources PRIVATE faults PkgConfig::qbridge_libpq PkgConfig::qbridge_odbc)
target_link_libraries(api_xopen PRIVATE faults db)
target_link_libraries(api_groups PRIVATE faults PkgConfig::qbridge_libpq)

foreach(suite console kafka rabbitmq)
  file(GLOB sources CONFIGURE_DEPENDS ${suite}/*.c)
  add_executable(${suite}_suite ${sources})
  target_link_libraries(${suite}_suite PRIVATE harness)
  qbridge_test(${suite} ${suite}_suite)
endforeach()

add_custom_target(threaded DEPENDS ${threaded_programs} qbridge qbridge-faulty)

# The connector suite runs unchanged for each connector and each of its commit modes.
set(connectors libpq:xa postgres:marker mariadb:xa mariadb:marker sqlite:marker pgbouncer:xa
               generic-sqlite:marker)
if(DEFINED ENV{LONG_TESTS})
  list(APPEND connectors libpq:marker postgres:xa pgbouncer:marker generic-postgres:marker
                         generic-mariadb:marker)
endif()
file(GLOB sources CONFIGURE_DEPENDS connectors/*.c)
add_executable(connector_suite ${sources})
target_link_libraries(connector_suite PRIVATE harness)
foreach(connector IN LISTS connectors)
  string(REPLACE ":" ";" arguments "${connector}")
  string(REPLACE ":" "_" name "connector_${connector}")
  qbridge_test(${name} connector_suite ${arguments})
endforeach()

# These programs are built elsewhere, against only the library. This target applies the compiler
# warnings and the linters to them.
file(GLOB sources CONFIGURE_DEPENDS ../examples/*.c bench/*.c)
add_library(applications OBJECT ${sources})
target_link_libraries(applications PRIVATE qbridge::qbridge PkgConfig::qbridge_libpq)

# Likewise for the stubs, which otherwise only a build with a component disabled would compile.
file(GLOB sources CONFIGURE_DEPENDS ../connectors/*/stub.c ../bridge/*/stub.c)
add_library(stub_parts OBJECT ${sources})
target_link_libraries(stub_parts PRIVATE qbridge_bridge)

add_subdirectory(simulation)
