# For find_package(opserve). Defines the target opserve::client.

if(TARGET opserve::client)
  return()
endif()

get_filename_component(_opserve_root "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)
add_library(opserve::client SHARED IMPORTED)
set_target_properties(opserve::client PROPERTIES
  IMPORTED_LOCATION "${_opserve_root}/lib/libopserve_client.so"
  IMPORTED_SONAME "libopserve_client.so"
  INTERFACE_COMPILE_FEATURES cxx_std_20
  INTERFACE_INCLUDE_DIRECTORIES "${_opserve_root}/include"
  # The bundled libstdc++ must come before an older one that the user's compiler has.
  INTERFACE_LINK_LIBRARIES "${_opserve_root}/lib/libstdc++.so.6")
unset(_opserve_root)
