file(GLOB sources CONFIGURE_DEPENDS base/*.c tm/*.c xopen/*.c)
add_library(qbridge_xa STATIC ${sources})
target_include_directories(qbridge_xa PUBLIC . include)
target_link_libraries(qbridge_xa PUBLIC Threads::Threads)
