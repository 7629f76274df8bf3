//! Link options of the shared library.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    // The number changes only if a program built for an earlier release would break.
    println!("cargo::rustc-cdylib-link-arg=-Wl,-soname,librawpmc.so.0");
    // The kernel keeps a pointer into the library for each thread that has read counters.
    println!("cargo::rustc-cdylib-link-arg=-Wl,-z,nodelete");
}
