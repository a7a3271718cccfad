//! Tells the profile what each function does with its arguments.

use crate::{entries, foreign};
use tutti_table::{Function, Interface, Parameter, Passing};

/// Functions with one of these in their names only ask or tell the library something.
const LOCAL: &str = "_rank _size _get_ _set_attr _set_name _errhandler _attr Attr_ _compare _test_ _group \
    _attach _detach _query _coords _shift Cart_get Cartdim Cart_map Graph Topo_ Dist_graph_neighbors Pack \
    Unpack Cancel Request_ Grequest _is_revoked _ack";
/// These are collective all the same.
const NOT_LOCAL: &str = "File_set_size Comm_create_group Graph_create";

fn role(function: &Function) -> Option<&'static str> {
    let name = function.name.trim_end_matches("_c");
    let is_among = |names: &str| names.split_whitespace().any(|it| it == name);
    let has_object =
        |it: &Parameter| ["comm", "win", "file", "request", "message"].contains(&it.kind);
    let is_local = LOCAL.split_whitespace().any(|part| name.contains(part)) && !is_among(NOT_LOCAL);
    Some(match name {
        "Finalize" => "Finalize",
        _ if is_local || function.returns.is_some() || function.is_tool() => return None,
        _ if !function.parameters.iter().any(has_object) => return None,
        "Start" | "Startall" => "Start",
        "Wait" | "Waitall" => "Wait",
        "Waitany" | "Waitsome" => "WaitForSome",
        "Win_free" | "File_close" | "Comm_disconnect" => "Release",
        _ if is_among("Test Testall Testany Testsome Iprobe Improbe Win_test Parrived") => "Poll",
        _ if name.ends_with("_init") => "Preparation",
        _ => "Operation",
    })
}

/// What the function does in place of its own body, if it is profiled. `names` are its arguments.
pub fn body(function: &Function, interface: Interface, names: &str) -> Option<String> {
    let role = role(function)?;
    let find = |names: &[&str]| {
        function.c_parameters().find(|it| it.passing == Passing::Value && names.contains(&it.name))
    };
    let value = |it: &Parameter| {
        foreign::input(function, it)
            .filter(|_| interface != Interface::Standard)
            .unwrap_or(it.name.into())
    };
    let option = |value: Option<String>| value.map_or("None".into(), |it| format!("Some({it})"));
    let end = |ranks: &[&str], tags: &[&str]| {
        let tag = option(find(tags).map(value));
        option(find(ranks).map(|rank| format!("End {{ rank: {}, tag: {tag} }}", value(rank))))
    };
    let (to, from) =
        (end(&["dest", "target_rank"], &["tag", "sendtag"]), end(&["source"], &["tag", "recvtag"]));
    // A receive's count is only its room, and what a collective ignores may be any bytes.
    let data = match (to.as_str(), from.as_str()) {
        _ if function.name.ends_with("recv") && to == "None" => None,
        ("None", "None") => find(&["count"]).zip(find(&["datatype"])),
        ("None", _) => None,
        _ => find(&["count", "sendcount", "target_count"]).zip(find(&[
            "datatype",
            "sendtype",
            "target_datatype",
        ])),
    };
    let in_all = find(&["partitions"]).map_or("", |_| ".saturating_mul(partitions.into())");
    let data = option(data.map(|(count, datatype)| {
        format!("(({} as i64){in_all}, abi::handle({}))", count.name, datatype.name)
    }));
    let object = match role {
        "Finalize" => "Subject::Comm(Handle::new(constants::COMM_WORLD))".into(),
        _ => entries::first_object(function),
    };
    let requests =
        function.c_parameters().find(|it| it.kind == "request" && it.passing != Passing::Value);
    let requests = requests.map_or("Given::NONE".into(), |it| {
        let count = function.c_parameters().find(|it| it.kind == "length");
        let count =
            count.filter(|_| matches!(it.passing, Passing::Array(_))).map_or("1", |it| it.name);
        format!(
            "Given {{ first: {}, count: {count}, are_made: {} }}",
            it.name,
            it.passing == Passing::Out
        )
    });
    let (name, is_collective) = (&function.name, function.is("joint") || function.form.is_some());
    let [profiled, arguments, body] = match function.is("hot") {
        true => ["profiled_inline", "#[inline(always)] move", "move"],
        false => ["profiled", "&", "&mut"],
    };
    Some(format!(
        "static FUNCTION: Function = Function {{ name: {:?}, role: Role::{role} }};\n\
         {profiled}(&FUNCTION, way_back, {arguments} || Arguments {{ object: {object}, \
         is_collective: {is_collective}, to: {to}, from: {from}, data: {data} }}, \
         {requests}, {body} || {name}_body({names}))",
        function.c_name().trim_end_matches("_c"),
    ))
}
