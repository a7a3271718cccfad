//! Makes a digest of all that decides the interface's layouts: this crate's source, and the compiler.

use std::collections::BTreeSet;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::Path;
use std::process::Command;
use std::{env, fs, io};

fn main() -> io::Result<()> {
    let mut digest = DefaultHasher::new();
    let compiler = env::var_os("RUSTC").expect("Cargo names the compiler");
    Command::new(compiler).arg("-vV").output()?.stdout.hash(&mut digest);
    add(Path::new("src"), &mut digest)?;
    println!("cargo::rerun-if-changed=src");
    println!("cargo::rustc-env=TUTTI_ABI_DIGEST={}", digest.finish());
    Ok(())
}

fn add(path: &Path, digest: &mut DefaultHasher) -> io::Result<()> {
    if path.is_dir() {
        let paths = fs::read_dir(path)?.map(|entry| Ok(entry?.path()));
        let paths: BTreeSet<_> = paths.collect::<io::Result<_>>()?;
        paths.iter().try_for_each(|path| add(path, digest))?;
    } else if path.is_file() {
        (path, fs::read(path)?).hash(digest);
    }
    Ok(())
}
