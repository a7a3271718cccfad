//! Where settings are looked for.

use crate::value::{items, with_home};
use crate::{Error, Layer, Notice, Section, Setting, Settings, Source, file};
use serde::{Deserialize, Serialize};
use std::ffi::OsString;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

/// Files that take the place of the site's and the user's.
const PARAM_FILES: &str = "mca_base_param_files";
/// Open MPI's name for the list of tune files.
const TUNE_FILES: &str = "mca_base_envar_file_prefix";

const OVERRIDE: &str = "mca-params-override";

/// Where one host keeps its files.
#[derive(Clone, Debug, Default)]
pub struct Folders {
    /// Holds `mca-params.*`, `mca-params.d/` and `mca-params-override.*`.
    pub site: Option<PathBuf>,
    /// Files, or folders of them, to read as if they were the last in `mca-params.d`. One that has
    /// the name of an override file is one.
    pub more_of_site: Vec<PathBuf>,
    /// Holds `mca-params.*`. With none, no file of the user's is read.
    pub user: Option<PathBuf>,
    pub home: Option<String>,
}

/// What the user gives a job, which is the same on all its hosts.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Inputs {
    /// The first wins.
    pub tune_files: Vec<OsString>,
    /// From the environment and the command line. See [`from_environment`].
    pub direct: Vec<Setting>,
    /// The user's files as [`Self::gather`] first read them, since other hosts may not have them.
    pub copies: Vec<(String, Layer, Settings)>,
}

/// The settings of every layer, lowest first.
#[derive(Debug, Default)]
pub struct Gathered {
    /// Its values take in those of the sections that apply, and its `sections` are all of them.
    pub settings: Settings,
    /// About files that could not be read.
    pub notices: Vec<Notice>,
}

impl Inputs {
    /// Reads every layer. Of missing files, only a tune file is an error.
    pub fn gather(
        &mut self,
        folders: &Folders,
        applies: &dyn Fn(&Section) -> bool,
    ) -> Result<Gathered, Error> {
        let direct = Settings { values: self.direct.clone(), ..Settings::default() };
        let tune_files = Vec::from_iter(self.tune_files.iter().map(PathBuf::from));
        let mut reader = Reader { folders, applies, copies: &mut self.copies, notices: Vec::new() };
        let site = folders.site.iter().flat_map(|folder| reader.list(folder)).collect::<Vec<_>>();
        let mut overrides = reader.read_all(named(&site, OVERRIDE), Layer::Override)?;
        for path in named(&folders.more_of_site, OVERRIDE) {
            overrides.append(reader.read(&path, Layer::Override, true)?);
        }

        let mut settings = match overrides.winner(PARAM_FILES).or(direct.winner(PARAM_FILES)) {
            Some(list) => reader.listed_files(list)?,
            None => {
                let mut settings = reader.site_files(&site)?;
                settings.append(reader.user_files()?);
                settings
            }
        };
        let listed =
            [&overrides, &direct, &settings].into_iter().find_map(|s| s.winner(TUNE_FILES));
        let mut tuned = Settings::default();
        if let Some(list) = listed {
            for path in reader.paths(list) {
                tuned.append(reader.read(&path, Layer::Tune, !list.source.layer().is_sites())?);
            }
        }
        for path in tune_files.iter().rev() {
            tuned.append(reader.read(path, Layer::Tune, true)?);
        }
        settings.append(tuned);
        let mut notices = reader.notices;
        notices.extend(settings.winner(PARAM_FILES).filter(|it| !it.value.is_empty()).map(
            |setting| {
                let cure = "set it in the environment or the override file";
                Notice::mistake(
                    &setting.source,
                    format!("{PARAM_FILES} has no effect here; {cure}"),
                )
            },
        ));
        settings.append(direct);
        settings.append(overrides);
        Ok(Gathered { settings, notices })
    }
}

struct Reader<'a> {
    folders: &'a Folders,
    applies: &'a dyn Fn(&Section) -> bool,
    copies: &'a mut Vec<(String, Layer, Settings)>,
    notices: Vec<Notice>,
}

impl Reader<'_> {
    /// `entries` are those of the site's folder.
    fn site_files(&mut self, entries: &[PathBuf]) -> Result<Settings, Error> {
        let mut settings = self.read_all(named(entries, "mca-params"), Layer::Site)?;
        for entry in entries {
            if entry.ends_with("mca-params.d") {
                settings.append(self.read_folder(entry)?);
            } else if entry.ends_with("openmpi-mca-params.conf")
                || entry.ends_with("openmpi-mca-params-override.conf")
            {
                self.note(entry, "this file is not read; take openmpi- out of its name".into());
            }
        }
        let overrides = named(&self.folders.more_of_site, OVERRIDE);
        for path in self.folders.more_of_site.iter().filter(|path| !overrides.contains(path)) {
            settings.append(match path.is_dir() {
                true => self.read_folder(path)?,
                false => self.read(path, Layer::Site, true)?,
            });
        }
        Ok(settings)
    }

    fn read_folder(&mut self, folder: &Path) -> Result<Settings, Error> {
        let is_wanted = |path: &PathBuf| {
            path.extension().is_some_and(|end| end == "conf" || end == "toml")
                && path.file_name().is_some_and(|name| !name.as_encoded_bytes().starts_with(b"."))
        };
        let files = self.list(folder).into_iter().filter(is_wanted);
        self.read_all(files.collect(), Layer::Site)
    }

    fn user_files(&mut self) -> Result<Settings, Error> {
        let Some(folder) = &self.folders.user else { return Ok(Settings::default()) };
        let exists = |path: &PathBuf| self.copy_of(path, Layer::User).is_some() || path.exists();
        let own = ["mca-params.conf", "mca-params.toml"].map(|name| folder.join(name));
        let mut files = Vec::from_iter(own.into_iter().filter(exists));
        if files.is_empty() {
            let home = self.folders.home.iter();
            files.extend(home.map(|home| Path::new(home).join(OPEN_MPI_USER_FILE)).filter(exists));
        }
        let mut settings = Settings::default();
        for path in files {
            settings.append(self.read(&path, Layer::User, true)?);
        }
        Ok(settings)
    }

    /// Sites name node-local files in this way, so a host's own file counts before any copy.
    fn listed_files(&mut self, list: &Setting) -> Result<Settings, Error> {
        let mut settings = Settings::default();
        for path in self.paths(list) {
            if path.is_file() {
                self.copies.retain(|(name, ..)| *name != path.to_string_lossy());
            }
            if path.exists() || self.copy_of(&path, Layer::User).is_some() {
                settings.append(self.read(&path, Layer::User, !list.source.layer().is_sites())?);
            } else {
                let message =
                    format!("{PARAM_FILES} names {}, which does not exist", path.display());
                self.notices.push(Notice::warning(&list.source, message));
            }
        }
        Ok(settings)
    }

    /// From right to left, since the leftmost wins.
    fn paths(&self, list: &Setting) -> Vec<PathBuf> {
        let home = self.folders.home.as_deref();
        items(&list.value).rev().map(|path| with_home(path, home).into()).collect()
    }

    /// A folder's entries, by name.
    fn list(&mut self, folder: &Path) -> Vec<PathBuf> {
        let entries = folder.read_dir().and_then(|all| all.map(|it| Ok(it?.path())).collect());
        let mut entries: Vec<_> = entries.unwrap_or_else(|why| match why.kind() {
            ErrorKind::NotFound if !folder.is_symlink() => Vec::new(),
            _ => {
                self.note(folder, format!("cannot list this folder: {why}"));
                // Its files may be readable all the same.
                let stems = ["mca-params", OVERRIDE];
                let files =
                    stems.iter().flat_map(|stem| formats(stem)).chain(["mca-params.d".into()]);
                files.map(|name| folder.join(name)).filter(|path| path.exists()).collect()
            }
        });
        entries.sort();
        entries
    }

    /// Reads files of the site's folder. A link may lead to a file that only some hosts have.
    fn read_all(&mut self, paths: Vec<PathBuf>, layer: Layer) -> Result<Settings, Error> {
        let mut settings = Settings::default();
        for path in paths {
            match self.read(&path, layer, false) {
                Err(_) if path.try_exists().is_ok_and(|exists| !exists) => {
                    self.note(&path, "this link leads to no file, and is passed over".into());
                }
                read => settings.append(read?),
            }
        }
        Ok(settings)
    }

    fn read(&mut self, path: &Path, layer: Layer, keeps_copy: bool) -> Result<Settings, Error> {
        if let Some(copy) = self.copy_of(path, layer) {
            return Ok(copy.clone().with_sections(self.applies));
        }
        let settings = file::read(path, layer)?;
        if keeps_copy {
            self.copies.push((path.to_string_lossy().into(), layer, settings.clone()));
        }
        Ok(settings.with_sections(self.applies))
    }

    fn copy_of(&self, path: &Path, layer: Layer) -> Option<&Settings> {
        let found = self.copies.iter().find(|it| it.0 == path.to_string_lossy() && it.1 == layer);
        found.map(|(.., settings)| settings)
    }

    fn note(&mut self, path: &Path, message: String) {
        let place = Source::File { layer: Layer::Site, path: path.display().to_string(), line: 0 };
        self.notices.push(Notice::mistake(&place, message));
    }
}

/// Under the home folder. It is read if the user has no file of Tutti's.
pub const OPEN_MPI_USER_FILE: &str = ".openmpi/mca-params.conf";

fn formats(stem: &str) -> [String; 2] {
    ["conf", "toml"].map(|end| format!("{stem}.{end}"))
}

/// Those of `entries` that are `STEM.conf` or `STEM.toml`.
fn named(entries: &[PathBuf], stem: &str) -> Vec<PathBuf> {
    let names = formats(stem);
    entries.iter().filter(|path| names.iter().any(|name| path.ends_with(name))).cloned().collect()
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
