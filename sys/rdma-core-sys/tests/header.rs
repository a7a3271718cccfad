//! Has the C compiler compare the bindings with the installed header.

use rdma_core_sys::{CONSTANTS, LAYOUTS, Layout, ibv_send_wr};
use std::io::Write;
use std::process::{Command, Stdio};

macro_rules! in_send_request {
    ($($($member:ident).+),*) => {
        [$((stringify!($($member).+), std::mem::offset_of!(ibv_send_wr, $($member).+))),*]
    };
}

#[test]
fn layouts_and_constants_are_those_of_the_header() {
    let mut claims: Vec<_> =
        CONSTANTS.iter().map(|(name, value)| format!("{name} == {value}")).collect();
    for Layout { name, size, fields } in LAYOUTS {
        claims.extend(size.map(|size| format!("sizeof(struct {name}) == {size}")));
        for (field, offset, size) in fields.iter().filter(|field| !field.0.starts_with('_')) {
            claims.push(format!("offsetof(struct {name}, {field}) == {offset}"));
            claims.push(format!("sizeof(((struct {name} *)0)->{field}) == {size}"));
        }
    }
    let members = in_send_request! {
        wr.rdma.remote_addr, wr.rdma.rkey, wr.atomic.remote_addr, wr.atomic.compare_add,
        wr.atomic.swap, wr.atomic.rkey, wr.ud.ah, wr.ud.remote_qpn, wr.ud.remote_qkey
    };
    claims
        .extend(members.map(|(path, at)| format!("offsetof(struct ibv_send_wr, {path}) == {at}")));

    let mut compiler = Command::new("cc");
    compiler.args(["-fsyntax-only", "-xc", "-"]).stdin(Stdio::piped());
    let mut compiler = compiler.spawn().unwrap();
    let mut source = compiler.stdin.take().unwrap();
    writeln!(source, "#include <stddef.h>\n#include <infiniband/verbs.h>").unwrap();
    for claim in claims {
        writeln!(source, "_Static_assert({claim}, {claim:?});").unwrap();
    }
    drop(source);
    assert!(compiler.wait().unwrap().success(), "the header differs, or libibverbs-dev is missing");
}
