//! The bindings against `ucp.h`: the system's, or the one under `$TUTTI_TEST_UCX`.

use std::process::Command;
use std::{env, fs};

#[test]
fn constants_and_offsets_are_the_headers() {
    let constants = ucx_sys::CONSTANTS.iter().map(|(name, value)| format!("{name} == {value}"));
    let fields = ucx_sys::FIELDS.iter();
    let offsets = fields.map(|(kind, field, at)| format!("offsetof({kind}, {field}) == {at}"));
    let claims = constants.chain(offsets).chain(["sizeof(ucs_status_t) == 1".into()]);
    let claims: String = claims.map(|it| format!("_Static_assert({it}, \"{it}\");\n")).collect();
    let folder = tempfile::tempdir().unwrap();
    let source = folder.path().join("claims.c");
    fs::write(&source, format!("#include <ucp/api/ucp.h>\n{claims}")).unwrap();
    let include = env::var("TUTTI_TEST_UCX").map(|prefix| format!("-I{prefix}/include"));
    let status = Command::new("cc").arg("-fsyntax-only").args(include).arg(source).status();
    assert!(status.unwrap().success(), "if ucp.h is missing, run `scripts/prerequisites test`");
}
