//! Links the extension to the `librawpmc.so.0` that `backend.py` puts beside it.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    let package = std::env::var("CARGO_MANIFEST_DIR").unwrap();
    println!("cargo::rustc-link-search=native={package}/rawpmc");
    println!("cargo::rustc-link-lib=dylib:+verbatim=librawpmc.so.0");
    println!("cargo::rustc-cdylib-link-arg=-Wl,-rpath,$ORIGIN");
}
