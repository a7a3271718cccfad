//! Where settings are looked for.

use crate::value::{items, with_home};
use crate::{Error, Layer, Setting, Settings, Source, file};
use std::ffi::OsString;
use std::path::{Path, PathBuf};

/// Files that take the place of the site's and the user's.
const PARAM_FILES: &str = "mca_base_param_files";
/// Open MPI's name for the list of tune files.
const TUNE_FILES: &str = "mca_base_envar_file_prefix";

/// All the places that settings come from.
#[derive(Clone, Debug, Default)]
pub struct Inputs {
    /// Holds `mca-params.*`, `mca-params.d/` and `mca-params-override.*`.
    pub site_folder: PathBuf,
    /// Holds `mca-params.*`.
    pub user_folder: Option<PathBuf>,
    pub home: Option<String>,
    /// The first wins.
    pub tune_files: Vec<PathBuf>,
    /// See [`from_environment`].
    pub environment: Vec<Setting>,
    pub command_line: Vec<Setting>,
}

impl Inputs {
    /// Reads every layer, lowest first. Only a missing tune file is an error.
    pub fn gather(&self) -> Result<Settings, Error> {
        let direct = [&self.environment[..], &self.command_line].concat();
        let direct = Settings { values: direct, exports: Vec::new() };
        let overrides =
            read_all(both_formats(&self.site_folder, "mca-params-override"), Layer::Override)?;

        let mut settings = match overrides.winner(PARAM_FILES).or(direct.winner(PARAM_FILES)) {
            Some(list) => {
                read_all(self.paths(list).rev().filter(|path| path.exists()), Layer::User)?
            }
            None => {
                let mut settings = read_all(self.site_files(), Layer::Site)?;
                settings.append(read_all(self.user_files(), Layer::User)?);
                settings
            }
        };
        let listed =
            [&overrides, &direct, &settings].into_iter().find_map(|s| s.winner(TUNE_FILES));
        let tune_files = self.tune_files.iter().cloned().chain(self.paths(listed.unwrap_or("")));
        let tuned = read_all(tune_files.rev(), Layer::Tune)?;
        for higher in [tuned, direct, overrides] {
            settings.append(higher);
        }
        Ok(settings)
    }

    fn paths(&self, list: &str) -> impl DoubleEndedIterator<Item = PathBuf> + use<> {
        let paths = items(list).map(|path| with_home(path, self.home.as_deref()).into());
        paths.collect::<Vec<_>>().into_iter()
    }

    fn site_files(&self) -> Vec<PathBuf> {
        let entries = self.site_folder.join("mca-params.d").read_dir().into_iter().flatten();
        let is_wanted = |path: &PathBuf| {
            path.extension().is_some_and(|end| end == "conf" || end == "toml")
                && path.file_name().is_some_and(|name| !name.as_encoded_bytes().starts_with(b"."))
        };
        let mut pieces: Vec<_> = entries.flatten().map(|e| e.path()).filter(is_wanted).collect();
        pieces.sort();
        [both_formats(&self.site_folder, "mca-params"), pieces].concat()
    }

    fn user_files(&self) -> Vec<PathBuf> {
        let own = self.user_folder.as_ref().map(|folder| both_formats(folder, "mca-params"));
        own.filter(|files| !files.is_empty()).unwrap_or_else(|| {
            let open_mpi =
                self.home.iter().map(|home| Path::new(home).join(".openmpi/mca-params.conf"));
            open_mpi.filter(|path| path.exists()).collect()
        })
    }
}

/// Those of `STEM.conf` and `STEM.toml` that exist.
fn both_formats(folder: &Path, stem: &str) -> Vec<PathBuf> {
    let paths = ["conf", "toml"].map(|end| folder.join(format!("{stem}.{end}")));
    paths.into_iter().filter(|path| path.exists()).collect()
}

fn read_all(paths: impl IntoIterator<Item = PathBuf>, layer: Layer) -> Result<Settings, Error> {
    let mut settings = Settings::default();
    for path in paths {
        settings.append(file::read(&path, layer)?);
    }
    Ok(settings)
}

/// The `OMPI_MCA_*` variables, and after them the `TUTTI_MCA_*` ones, which therefore win.
pub fn from_environment(variables: impl IntoIterator<Item = (OsString, OsString)>) -> Vec<Setting> {
    const PREFIXES: [&str; 2] = ["OMPI_MCA_", "TUTTI_MCA_"];
    let mut found: Vec<_> = variables
        .into_iter()
        .filter_map(|(variable, value)| {
            let variable = variable.into_string().ok()?;
            let name = PREFIXES.iter().find_map(|prefix| variable.strip_prefix(prefix))?.to_owned();
            Some((variable, name, value.to_string_lossy().into_owned()))
        })
        .collect();
    found.sort();
    let setting =
        |(variable, name, value)| Setting { name, value, source: Source::Environment { variable } };
    found.into_iter().map(setting).collect()
}
