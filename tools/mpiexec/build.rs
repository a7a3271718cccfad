fn main() {
    // Debuggers look these up by name, in a stripped program too.
    println!("cargo::rustc-link-arg-bins=-Wl,--export-dynamic-symbol=MPIR_*");
}
