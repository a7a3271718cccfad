//! Against the headers of the UCC that is installed in `$TUTTI_TEST_UCC`.

use ucc_sys::{CONSTANTS, FIELDS};

#[test]
fn constants_and_offsets_are_the_headers() {
    let include = format!("-I{}/include", std::env::var("TUTTI_TEST_UCC").unwrap());
    assert!(
        tutti_loader::compare_with_header([include], "#include <ucc/api/ucc.h>", CONSTANTS, FIELDS)
            .unwrap()
    );
}
