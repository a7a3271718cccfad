//! The bindings against `ucp.h`: the system's, or the one under `$TUTTI_TEST_UCX`.

#[test]
fn constants_and_offsets_are_the_headers() {
    let include = std::env::var("TUTTI_TEST_UCX").map(|prefix| format!("-I{prefix}/include"));
    let source = "#include <ucp/api/ucp.h>\n_Static_assert(sizeof(ucs_status_t) == 1, \"\");";
    let agrees =
        tutti_loader::compare_with_header(include, source, ucx_sys::CONSTANTS, ucx_sys::FIELDS);
    assert!(agrees.unwrap(), "if ucp.h is missing, run `scripts/prerequisites test`");
}
