# The targets rawpmc::rawpmc and rawpmc::static, from the paths rawpmc_headers, rawpmc_shared and
# rawpmc_static.

add_library(rawpmc::rawpmc SHARED IMPORTED ${rawpmc_scope})
set_target_properties(rawpmc::rawpmc PROPERTIES
    IMPORTED_LOCATION "${rawpmc_shared}"
    IMPORTED_SONAME librawpmc.so.0)

add_library(rawpmc::static STATIC IMPORTED ${rawpmc_scope})
set_target_properties(rawpmc::static PROPERTIES
    IMPORTED_LOCATION "${rawpmc_static}"
    INTERFACE_LINK_LIBRARIES "pthread;dl;rt;util;m")

set_target_properties(rawpmc::rawpmc rawpmc::static PROPERTIES
    INTERFACE_INCLUDE_DIRECTORIES "${rawpmc_headers};${rawpmc_headers}/rawpmc/compat")
