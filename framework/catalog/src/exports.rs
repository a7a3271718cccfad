//! The variables that files and `mca_base_env_list` set for the ranks.

use crate::handover::MOST_VARIABLE_BYTES;
use crate::{Catalog, Export, Setting, Source};
use mca_params::{Error, ITEM_END, Layer, Notice, Settings};
use std::env;

const LIST: &str = "mca_base_env_list";

/// How the variables begin that the loader and libraries read before `main`.
const READ_AT_LOAD: [&str; 6] = ["LD_", "GLIBC_TUNABLES", "MALLOC_", "OMP_", "GOMP_", "OPENBLAS_"];

/// Lowest layer first. A site's value is a default, so where the variable is set, it is passed on.
pub(crate) fn all_in(settings: &Settings) -> Result<Vec<(Export, Source)>, Error> {
    let mut exports = settings.exports.clone();
    if let Some(Setting { value, source, .. }) = settings.winner(LIST) {
        for item in value.split([';', ITEM_END]).map(str::trim).filter(|item| !item.is_empty()) {
            let refusal = |why| Error::at(source.clone(), format!("{LIST}: {why}"));
            exports.push((Export::parse(item).map_err(refusal)?, source.clone()));
        }
    }
    exports.sort_by_key(|(_, source)| source.layer());
    for (Export { name, value }, source) in &mut exports {
        if name.len() + value.as_ref().map_or(0, String::len) > MOST_VARIABLE_BYTES {
            let name = mca_params::excerpt(name);
            return Err(Error::at(
                source.clone(),
                format!("{name} is over Linux's limit of 128 KiB"),
            ));
        }
        let is_users = |value: &mut String| env::var_os(&name).is_some_and(|own| own != **value);
        value.take_if(|value| source.layer() == Layer::Site && is_users(value));
    }
    Ok(exports)
}

/// `-x OMPI_MCA_name=value` sets a parameter, which the ranks find in their environment. Each comes
/// with its file's place too, by which a bad value is reported.
pub(crate) fn settings_among(exports: &[(Export, Source)]) -> Vec<Setting> {
    let settings = |(export, source): &(Export, Source)| {
        let variable = (export.name.clone().into(), export.value.clone()?.into());
        let exported = mca_params::from_environment([variable]).pop()?;
        let is_in_file = matches!(source, Source::File { .. });
        let written = is_in_file.then(|| Setting { source: source.clone(), ..exported.clone() });
        Some(written.into_iter().chain([exported]))
    };
    exports.iter().filter_map(settings).flatten().collect()
}

/// The variables that a rank sets for itself, if its launcher has read no files for it.
fn unset(exports: &[(Export, Source)]) -> impl Iterator<Item = (&str, &str, &Source)> {
    exports.iter().enumerate().filter_map(|(index, (Export { name, value }, source))| {
        let beats = |later: &Export| {
            later.name == *name && (later.value.is_some() || env::var_os(name).is_some())
        };
        let is_last = !exports[index + 1..].iter().any(|(later, _)| beats(later));
        let value = value.as_deref().filter(|&it| env::var_os(name).is_none_or(|now| now != it))?;
        is_last.then_some((&**name, value, source))
    })
}

/// About those of them that come too late.
pub(crate) fn late_notices(exports: &[(Export, Source)]) -> impl Iterator<Item = Notice> {
    let late =
        unset(exports).filter(|(name, ..)| READ_AT_LOAD.iter().any(|it| name.starts_with(it)));
    late.map(|(name, value, source)| {
        let value = mca_params::excerpt(value);
        let message = format!(
            "without Tutti's mpiexec, {name} is set only in MPI_Init, which may be too late for \
             what reads it; put `export {name}={value}` in the job script"
        );
        Notice::warning(source, message)
    })
}

impl Catalog {
    /// The variables for the ranks, each with its place. A later one wins.
    pub fn exports(&self) -> &[(Export, Source)] {
        &self.exports
    }

    /// The variables of this process that have the values which this host's site files give them.
    pub fn variables_from_site(&self) -> impl Iterator<Item = &str> {
        let sites = self.exports.iter().filter(|(_, source)| source.layer().is_sites());
        sites.filter_map(|(Export { name, value }, _)| {
            (env::var_os(name)? == **value.as_ref()?).then_some(&**name)
        })
    }

    /// The names and values that this rank has to add to its own environment.
    pub fn unset_exports(&self) -> Vec<(&str, &str)> {
        let exports = if self.is_handed_over { &[][..] } else { &self.exports };
        unset(exports).map(|(name, value, _)| (name, value)).collect()
    }
}
