//! Seeded property tests of the parsers.

mod site;

use mca_params::{ITEM_END, Layer, Setting, Source, file};
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;

/// Ways to write the line that sets `{n}` to `{v}`.
const CONF_LINES: &[&str] = &[
    "{n} = {v}",
    "\t{n}\t=\t{v}\t",
    "{n}={v} # it's so",
    "/* a */ {n} = \"{v}\"",
    "{n} = '{v}' // why",
    "--mca {n} {v}",
    "-x A=1 -mca {n} \"{v}\" \\",
];
const TOML_LINES: &[&str] = &["{n} = \"{v}\"", "\t\"{n}\"='{v}' # why", "{n} = [\"{v}\"]"];

const PIECES: &[&str] = &[
    "btl",
    "btl_sm_patience",
    "btl_openib_receive_queues",
    "btl_ugni_eager_num",
    "=",
    " = ",
    " ",
    "\n",
    "\r",
    "\"",
    "'",
    "“",
    "#",
    "/*",
    "*/",
    "--mca ",
    "-x ",
    "^",
    ",",
    ":",
    ".",
    "[",
    "]",
    "[when host=",
    "[[when]]",
    "{",
    "}",
    "S,",
    "0x",
    "-",
    "1",
    "99999999999999999999",
    "k",
    "ms",
    "é",
    "\u{feff}",
];

fn encoded(text: &str, encoding: u8) -> Vec<u8> {
    let marked = format!("\u{feff}{text}");
    match encoding {
        0 => text.into(),
        1 => marked.into(),
        2 => marked.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        3 => marked.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        _ => text.encode_utf16().flat_map(u16::to_le_bytes).collect(),
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 1000,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn how_a_file_is_saved_changes_nothing(
        entries in prop::collection::btree_map("[a-z][a-z_]{0,9}", ("[a-z0-9^][a-z0-9,./=:]{0,9}", any::<usize>()), 1..6),
        (name, forms) in select(&[("x.conf", CONF_LINES), ("x.toml", TOML_LINES)]),
        line_end in select(&["\n", "\r\n", "\r"]),
        is_ended: bool,
        encoding in 0..5u8,
    ) {
        let mut lines: Vec<_> = (entries.iter())
            .map(|(name, (value, form))| forms[form % forms.len()].replace("{n}", name).replace("{v}", value))
            .collect();
        lines.extend(is_ended.then(String::new));
        let read = file::parse(&encoded(&lines.join(line_end), encoding), name, Layer::Site).unwrap();
        let expected = (1..).zip(entries).map(|(line, (key, (value, _)))| {
            Setting { name: key, value, source: Source::File { layer: Layer::Site, path: name.into(), line } }
        });
        let unlisted = |it: Setting| Setting { value: it.value.replace(ITEM_END, ""), ..it };
        prop_assert_eq!(Vec::from_iter(read.values.into_iter().map(unlisted)), expected.collect::<Vec<_>>());
    }

    #[test]
    fn integers_keep_their_value(number: u32, is_negative: bool, radix in 0..3, (suffix, shift) in select(&[("", 0), ("k", 10), ("MB", 20), ("GiB", 30)])) {
        let digits = match radix {
            0 => format!("{number}"),
            1 => format!("{number:#x}"),
            _ => format!("0{number:o}"),
        };
        let (sign, factor) = if is_negative { ("-", -1) } else { ("", 1) };
        let text = format!("btl_ugni_max_mem_reg = {sign}{digits}{suffix}");
        let (registry, _) = site::with_file("x.conf", text.as_bytes()).unwrap();
        let expected = (factor * (i64::from(number) << shift)).to_string();
        prop_assert_eq!(&registry.get("btl_ugni_max_mem_reg").unwrap().value, &expected);
    }

    #[test]
    fn nonsense_is_read_or_refused_by_name(
        pieces in prop::collection::vec(select(PIECES), 0..14),
        noise in prop::collection::vec(any::<u8>(), 0..3),
        name in select(&["x.conf", "x.toml"]),
    ) {
        if let Err(error) = site::with_file(name, &[pieces.concat().into_bytes(), noise].concat()) {
            prop_assert!(error.to_string().starts_with(name), "{}", error);
        }
    }
}
