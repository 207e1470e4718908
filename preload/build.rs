fn main() {
    // With a soname, a program that links the library and also preloads it gets one copy.
    // It is never unloaded, because other libraries keep pointers to its wrappers.
    println!("cargo::rustc-cdylib-link-arg=-Wl,-soname,libomplens.so,-z,nodelete");
}
