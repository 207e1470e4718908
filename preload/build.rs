fn main() {
    // With a soname, a program that links the library and also preloads it gets one copy.
    println!("cargo::rustc-cdylib-link-arg=-Wl,-soname,libomplens.so");
    // Other libraries keep pointers to its wrappers.
    println!("cargo::rustc-cdylib-link-arg=-Wl,-z,nodelete");
    // Weak references to its hooks must be cleared before another constructor tests one.
    // Zig's linker lacks the option, so the inspector's build script sets the flag in its copy.
    let linker = std::env::var("RUSTC_LINKER").unwrap_or_default();
    if !linker.contains("zigcc") {
        println!("cargo::rustc-cdylib-link-arg=-Wl,-z,initfirst");
    }
}
