# For add_subdirectory and FetchContent: builds librawpmc with cargo, and gives the same targets as
# find_package(rawpmc). On its own, it builds the examples too.
cmake_minimum_required(VERSION 3.16)
project(rawpmc LANGUAGES C)

find_program(RAWPMC_CARGO cargo HINTS "$ENV{CARGO_HOME}/bin" "$ENV{HOME}/.cargo/bin")
if(NOT RAWPMC_CARGO)
    message(FATAL_ERROR "rawpmc is built with cargo, which was not found\n  try: -DRAWPMC_CARGO=PATH")
endif()
set(RAWPMC_CARGO_TARGET_DIR "${CMAKE_CURRENT_BINARY_DIR}/target" CACHE PATH "Where cargo builds rawpmc")

set(rawpmc_headers "${CMAKE_CURRENT_SOURCE_DIR}/capi/include")
set(rawpmc_shared "${CMAKE_CURRENT_BINARY_DIR}/librawpmc.so.0")
set(rawpmc_static "${CMAKE_CURRENT_BINARY_DIR}/librawpmc.a")
set(built "${RAWPMC_CARGO_TARGET_DIR}/release/librawpmc_c")

# Always optimised, since the library's own instructions are what a measurement costs.
add_custom_target(rawpmc_cargo ALL
    COMMAND "${RAWPMC_CARGO}" build --release --locked --package rawpmc-capi
            --target-dir "${RAWPMC_CARGO_TARGET_DIR}"
    COMMAND "${CMAKE_COMMAND}" -E copy_if_different "${built}.so" "${rawpmc_shared}"
    COMMAND "${CMAKE_COMMAND}" -E copy_if_different "${built}.a" "${rawpmc_static}"
    BYPRODUCTS "${rawpmc_shared}" "${rawpmc_static}"
    WORKING_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}"
    USES_TERMINAL VERBATIM)

set(rawpmc_scope GLOBAL)
include(capi/package/rawpmc-targets.cmake)
add_dependencies(rawpmc::rawpmc rawpmc_cargo)
add_dependencies(rawpmc::static rawpmc_cargo)

if(CMAKE_SOURCE_DIR STREQUAL CMAKE_CURRENT_SOURCE_DIR)
    add_subdirectory(examples/c)
    install(CODE "
        execute_process(RESULT_VARIABLE failed COMMAND \"${CMAKE_COMMAND}\" -E env \"CARGO=${RAWPMC_CARGO}\"
            \"CARGO_TARGET_DIR=${RAWPMC_CARGO_TARGET_DIR}\"
            \"${CMAKE_CURRENT_SOURCE_DIR}/install.sh\" --prefix \"\${CMAKE_INSTALL_PREFIX}\")
        if(failed)
            message(FATAL_ERROR \"install.sh failed\")
        endif()")
endif()
