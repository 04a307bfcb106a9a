include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

install(TARGETS qbridge)
install(TARGETS qbridge_shared EXPORT qbridge INCLUDES DESTINATION "${CMAKE_INSTALL_INCLUDEDIR}")
install(DIRECTORY ../bridge/include/ ../xa/include/ TYPE INCLUDE)

file(RELATIVE_PATH pkgconfig_to_headers
     "${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig" "${CMAKE_INSTALL_FULL_INCLUDEDIR}")
configure_file(qbridge.pc.in qbridge.pc @ONLY)
install(FILES "${CMAKE_CURRENT_BINARY_DIR}/qbridge.pc" DESTINATION "${CMAKE_INSTALL_LIBDIR}/pkgconfig")

set(cmake_dir "${CMAKE_INSTALL_LIBDIR}/cmake/qbridge")
write_basic_package_version_file(qbridge-config-version.cmake COMPATIBILITY SameMajorVersion)
install(EXPORT qbridge NAMESPACE qbridge:: FILE qbridge-targets.cmake DESTINATION "${cmake_dir}")
install(FILES qbridge-config.cmake "${CMAKE_CURRENT_BINARY_DIR}/qbridge-config-version.cmake"
        DESTINATION "${cmake_dir}")

# The built command generates these files, so a cross build omits them.
if(NOT CMAKE_CROSSCOMPILING)
  add_custom_command(
    OUTPUT qbridge.1.gz qbridge.bash _qbridge
    COMMAND qbridge generate man > qbridge.1
    COMMAND gzip -9nf qbridge.1
    COMMAND qbridge generate bash > qbridge.bash
    COMMAND qbridge generate zsh > _qbridge
    DEPENDS qbridge)
  add_custom_target(qbridge_generated ALL DEPENDS qbridge.1.gz qbridge.bash _qbridge)
  install(FILES "${CMAKE_CURRENT_BINARY_DIR}/qbridge.1.gz" DESTINATION "${CMAKE_INSTALL_MANDIR}/man1")
  install(FILES "${CMAKE_CURRENT_BINARY_DIR}/qbridge.bash" RENAME qbridge
          DESTINATION "${CMAKE_INSTALL_DATADIR}/bash-completion/completions")
  # Debian's zsh searches vendor-completions under /usr, and site-functions under /usr/local.
  foreach(directory vendor-completions site-functions)
    install(FILES "${CMAKE_CURRENT_BINARY_DIR}/_qbridge" DESTINATION "${CMAKE_INSTALL_DATADIR}/zsh/${directory}")
  endforeach()
endif()

set(doc_dir "${CMAKE_INSTALL_DATAROOTDIR}/doc/qbridge")
install(DIRECTORY ../schemas DESTINATION "${CMAKE_INSTALL_DATADIR}/qbridge")
install(FILES qbridge.ini alerts.yml DESTINATION "${CMAKE_INSTALL_DATADIR}/qbridge")
install(FILES qbridge.service DESTINATION lib/systemd/system)
install(FILES qbridge.sysusers RENAME qbridge.conf DESTINATION lib/sysusers.d)
install(DIRECTORY ../docs DESTINATION "${doc_dir}")
install(FILES ../README.md DESTINATION "${doc_dir}")
install(FILES ../LICENSE RENAME copyright DESTINATION "${doc_dir}")

if(qbridge_is_top_level)
  set(CPACK_GENERATOR DEB)
  set(CPACK_PACKAGE_CONTACT "The qbridge developers <qbridge@example.invalid>")
  set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "moves items between SQL tables and transactional queues")
  set(CPACK_DEBIAN_PACKAGE_DESCRIPTION
      "Under two-phase commit, each item is in exactly one location after any crash.\nThis package has the command, the C library and its headers.")
  set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
  set(CPACK_DEBIAN_PACKAGE_SECTION database)
  set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
  set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS ON)
  set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS_POLICY ">=")
  # These libraries are loaded at run time, so dpkg-shlibdeps does not detect them.
  set(CPACK_DEBIAN_PACKAGE_DEPENDS "adduser, libpq5 (>= 14), libcurl4 (>= 7.84), libmicrohttpd12 (>= 0.9.71), librdkafka1 (>= 2.0)")
  set(CPACK_DEBIAN_PACKAGE_RECOMMENDS "ca-certificates, libsqliteodbc")
  set(CPACK_DEBIAN_PACKAGE_SUGGESTS "odbc-mariadb, odbc-postgresql")
  file(GLOB CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA debian/*)
  set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)
  set(CPACK_STRIP_FILES ON)
  include(CPack)
endif()
