//! Any bytes, as a file of either syntax, are read or are refused by the file's name.
#![no_main]

#[path = "../../tests/site/mod.rs"]
mod site;

use mca_params::{Kind, Setting};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    for name in ["x.conf", "x.toml"] {
        match site::with_file(name, bytes) {
            Err(error) => assert!(error.to_string().starts_with(name)),
            // What is shown for a number, a flag or a selection can be given back.
            Ok((registry, _)) => {
                let shown: Vec<_> = (registry.params().iter())
                    .filter(|param| !matches!(param.kind, Kind::Text | Kind::List))
                    .map(|param| Setting::on_command_line(&param.name, &param.spell(&param.value)))
                    .collect();
                let mut again = site::registry();
                again.apply(&shown).unwrap();
                for Setting { name, .. } in &shown {
                    assert_eq!(again.get(name).unwrap().value, registry.get(name).unwrap().value);
                }
            }
        }
    }
});
