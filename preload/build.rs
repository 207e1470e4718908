fn main() {
    // With a soname, a program that links the library and also preloads it gets one copy.
    println!("cargo::rustc-cdylib-link-arg=-Wl,-soname,libomplens.so");
    // Other libraries keep pointers to its wrappers.
    println!("cargo::rustc-cdylib-link-arg=-Wl,-z,nodelete");
    // Weak references to its hooks must be cleared before another constructor tests one.
    println!("cargo::rustc-cdylib-link-arg=-Wl,-z,initfirst");
}
