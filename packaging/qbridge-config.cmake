include("${CMAKE_CURRENT_LIST_DIR}/qbridge-targets.cmake")
