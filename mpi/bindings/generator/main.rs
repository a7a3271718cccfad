//! Turns `functions/` into the library's entry points and, with the constants, into mpi.h.

mod entries;
mod facts;
mod foreign;
mod header;
mod kinds;
mod profiled;

use tutti_table::{Interface, emit};

fn main() {
    let (interface, functions) = (Interface::of_package(), tutti_table::functions::read());
    emit("entries.rs", &entries::generate(&functions, interface));
    emit("facts.rs", &facts::generate(interface));
    emit("mpi.h", &header::generate(&functions, interface));
    println!("cargo::rustc-link-arg-cdylib=-Wl,-soname,{}", interface.soname());
    // Its threads and its components outlive a `dlclose`.
    println!("cargo::rustc-link-arg-cdylib=-Wl,-z,nodelete");
}
