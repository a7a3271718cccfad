//! What a component says that it cannot run without.

use std::path::Path;
use std::sync::LazyLock;
use std::{env, fs};

/// A precondition that is cheap to test.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Need {
    Variable(String),
    Path(String),
    Library(String),
    /// The library that a parameter names, by the parameter's full name.
    LibraryIn(String),
}

impl Need {
    /// Why it is not met here, if it is not.
    pub fn unmet(&self, catalog: &crate::Catalog, component: &Path) -> Option<String> {
        match self {
            Self::Variable(name) if env::var_os(name).is_none() => {
                Some(format!("needs the variable {name}, which is not set"))
            }
            Self::Path(path) if !Path::new(path).exists() => {
                Some(format!("needs {path}, which does not exist"))
            }
            Self::Library(name) if !has_library(name) && !is_bundled(name, component) => {
                Some(format!("needs {name}, which is not installed"))
            }
            Self::LibraryIn(param) => {
                let unmet = Self::Library(catalog.value(param)?).unmet(catalog, component)?;
                Some(format!("{unmet}; {param} can name another"))
            }
            _ => None,
        }
    }
}

/// Whether there is such a path, where a final `*` matches any ending of the last name.
pub(crate) fn exists(pattern: &str) -> bool {
    let Some((folder, start)) = pattern.strip_suffix('*').and_then(|it| it.rsplit_once('/')) else {
        return Path::new(pattern).exists();
    };
    let mut entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.any(|entry| entry.file_name().to_string_lossy().starts_with(start))
}

pub(crate) const RDMA_DEVICES: &str = "/sys/class/infiniband";

/// Slingshot's adapters have a class of their own.
pub(crate) const ADAPTERS: [&str; 2] = [RDMA_DEVICES, "/sys/class/cxi"];

/// Whether the name or the driver of one of the `devices` starts with one of `makers`, which are between
/// commas. udev may have renamed `mlx5_0` to the like of `ibp59s0`.
pub(crate) fn has_adapter(devices: &Path, makers: &str) -> bool {
    adapter_names(devices).any(|name| makers.split(',').any(|maker| name.starts_with(maker)))
}

/// The names of the `devices`, and of their drivers.
pub(crate) fn adapter_names(devices: &Path) -> impl Iterator<Item = String> {
    let devices = fs::read_dir(devices).into_iter().flatten().flatten().map(|it| it.path());
    let paths = devices.flat_map(|it| [fs::read_link(it.join("device/driver")).ok(), Some(it)]);
    paths.filter_map(|path| Some(path?.file_name()?.to_string_lossy().into()))
}

/// Whether it is on the component's own run path.
fn is_bundled(name: &str, component: &Path) -> bool {
    let real = component.canonicalize().unwrap_or_default();
    let origin = real.parent().unwrap_or(&real).to_string_lossy();
    let run_path = crate::elf::read_run_path(component).unwrap_or_default();
    let run_path = run_path.replace("${ORIGIN}", &origin).replace("$ORIGIN", &origin);
    !run_path.is_empty() && env::split_paths(&run_path).any(|folder| folder.join(name).exists())
}

/// Looks where the dynamic loader would.
pub(crate) fn has_library(name: &str) -> bool {
    if name.contains('/') {
        return Path::new(name).exists();
    }
    static LOADER_CACHE: LazyLock<String> = LazyLock::new(|| {
        String::from_utf8_lossy(&fs::read("/etc/ld.so.cache").unwrap_or_default()).into_owned()
    });
    let listed = env::var_os("LD_LIBRARY_PATH").unwrap_or_default();
    let multiarch = format!("/usr/lib/{}-linux-gnu", env::consts::ARCH);
    let standard = [multiarch.as_str(), "/usr/lib64", "/usr/lib", "/lib64", "/lib"];
    let mut folders = env::split_paths(&listed).chain(standard.map(Into::into));
    folders.any(|folder| folder.join(name).exists()) || LOADER_CACHE.contains(&format!("/{name}\0"))
}

#[cfg(test)]
mod tests {
    #[test]
    fn an_adapter_is_known_by_its_driver_whatever_its_name() {
        let devices = tempfile::tempdir().unwrap();
        let has_with = |name: &str, driver: &str| {
            let device = devices.path().join(name).join("device");
            std::fs::create_dir_all(&device).unwrap();
            let driver = format!("../../bus/pci/drivers/{driver}");
            std::os::unix::fs::symlink(driver, device.join("driver")).unwrap();
            super::has_adapter(devices.path(), "mlx")
        };
        assert!(!has_with("rocep1s0f0", "bnxt_en") && has_with("ibp59s0", "mlx5_core"));
    }

    #[test]
    fn a_final_star_matches_any_ending() {
        let exists = |pattern| super::exists(&format!("{}/{pattern}", env!("CARGO_MANIFEST_DIR")));
        assert!(exists("src") && exists("src/nee*") && exists("src/need.rs*"));
        assert!(!exists("src/nee") && !exists("src/eed*") && !exists("absent/*"));
    }
}
