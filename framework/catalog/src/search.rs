//! Where files and components are looked for.

use crate::base_params::COMPONENT_PATH;
use mca_params::{Folders, ITEM_END, Notice, Settings};
use std::env;
use std::path::{Path, PathBuf};

pub(crate) fn folders(prefix: &Path) -> Folders {
    let site = Some(prefix.join("etc/tutti"));
    Folders { site, more_of_site: Vec::new(), user: user_folder(), home: home() }
}

/// Every library that may be a component, in the order of precedence.
pub(crate) fn libraries(
    prefix: &Path,
    settings: &Settings,
    notices: &mut Vec<Notice>,
) -> Vec<PathBuf> {
    let mut folders = Vec::new();
    if let Some(list) = settings.winner(COMPONENT_PATH) {
        // An empty entry does not mean the current directory, as it would in PATH.
        for entry in list.value.split([':', ITEM_END]).filter(|entry| !entry.is_empty()) {
            let in_home = entry.strip_prefix("~/").zip(home());
            let folder = in_home.map_or(entry.into(), |(rest, home)| Path::new(&home).join(rest));
            match folder.read_dir() {
                Ok(_) => folders.push(folder),
                Err(why) => {
                    let message = format!("{COMPONENT_PATH} names {}: {why}", folder.display());
                    notices.push(Notice::warning(&list.source, message));
                }
            }
        }
    }
    folders.push(prefix.join("lib/tutti"));
    folders.extend(user_folder().map(|own| own.join("components")));
    let is_first = |&(index, folder): &(usize, &PathBuf)| !folders[..index].contains(folder);
    let all = folders.iter().enumerate().filter(is_first).flat_map(|(_, it)| libraries_in(it));
    // The linker's auditor lies among the components.
    let auditor = prefix.join("lib/tutti/audit.so");
    all.filter(|library| *library != auditor).collect()
}

fn libraries_in(folder: &Path) -> Vec<PathBuf> {
    let paths = folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
    let mut found: Vec<_> = paths.filter(|path| path.extension() == Some("so".as_ref())).collect();
    found.sort();
    found
}

/// A relative home would make the current directory a source of components, so it counts as none.
pub(crate) fn home() -> Option<String> {
    env::var("HOME").ok().filter(|home| home.starts_with('/'))
}

fn user_folder() -> Option<PathBuf> {
    let named = env::var_os("XDG_CONFIG_HOME").map(PathBuf::from).filter(|path| path.is_absolute());
    Some(named.or_else(|| Some(Path::new(&home()?).join(".config")))?.join("tutti"))
}
