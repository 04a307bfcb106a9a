cmake_minimum_required(VERSION 4.4)
project(qbridge VERSION 0.1.0 LANGUAGES C)

string(COMPARE EQUAL "${CMAKE_SOURCE_DIR}" "${PROJECT_SOURCE_DIR}" qbridge_is_top_level)
if(qbridge_is_top_level AND NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE RelWithDebInfo CACHE STRING "The kind of build" FORCE)
endif()

option(QBRIDGE_TESTS "Build the tests, which need cmocka" OFF)
option(QBRIDGE_WERROR "Treat warnings as errors" OFF)
option(QBRIDGE_ODBC "Reach databases through unixODBC" ON)
option(QBRIDGE_HTTP "Have peers and a server, with libcurl and libmicrohttpd" ON)
option(QBRIDGE_KAFKA "Reach Kafka, with librdkafka" ON)
option(QBRIDGE_RABBITMQ "Reach RabbitMQ, with rabbitmq-c" ON)
set(QBRIDGE_SANITIZE "" CACHE STRING "Sanitizers, such as address,undefined")

# Clang builds only the fuzz targets.
if(NOT (CMAKE_C_COMPILER_ID STREQUAL "GNU" AND CMAKE_C_COMPILER_VERSION VERSION_GREATER_EQUAL 16)
   AND NOT (CMAKE_C_COMPILER_ID STREQUAL "Clang" AND CMAKE_C_COMPILER_VERSION VERSION_GREATER_EQUAL 22))
  message(FATAL_ERROR "qbridge needs GCC 16 or later, and the compiler is "
                      "${CMAKE_C_COMPILER_ID} ${CMAKE_C_COMPILER_VERSION}. Select another with CC.")
endif()

set(CMAKE_C_STANDARD 23)
set(CMAKE_C_STANDARD_REQUIRED ON)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

add_compile_definitions(_GNU_SOURCE _FILE_OFFSET_BITS=64 "QBR_STATUS_ATTRIBUTES=[[nodiscard]]")
add_compile_options(-Wall -Wextra -Wpedantic -Wshadow -Wconversion -Wstrict-prototypes
                    -Wmissing-prototypes -Wcast-qual -Wwrite-strings -Wformat=2 -Wundef -Wvla
                    $<$<BOOL:${QBRIDGE_WERROR}>:-Werror> $<$<BOOL:${QBRIDGE_TESTS}>:-UNDEBUG>)
if(QBRIDGE_SANITIZE)
  add_compile_options(-fsanitize=${QBRIDGE_SANITIZE} -fno-sanitize-recover=all
                      -fno-omit-frame-pointer)
  add_link_options(-fsanitize=${QBRIDGE_SANITIZE})
  # The tests start thousands of short processes. These options remove a third of their startup time.
  set(is_gcc_executable "$<AND:$<C_COMPILER_ID:GNU>,$<STREQUAL:$<TARGET_PROPERTY:TYPE>,EXECUTABLE>>")
  add_link_options("$<${is_gcc_executable}:-no-pie;-static-libasan;-static-libubsan>")
endif()

add_link_options(LINKER:--as-needed) # Omits the libraries that are loaded on demand.

find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)
include(cmake/parts.cmake)

# Each layer can include only its own headers and the headers of its linked layers, so an include of a
# higher layer does not compile.
add_subdirectory(xa)
add_subdirectory(connectors)
add_subdirectory(bridge)
add_subdirectory(packaging)

if(QBRIDGE_TESTS)
  enable_testing()
  add_subdirectory(tests)
elseif(PROJECT_IS_TOP_LEVEL)
  add_subdirectory(tests/harness/faults EXCLUDE_FROM_ALL) # For tests that need no sanitizers.
endif()
