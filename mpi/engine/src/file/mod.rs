//! Files.

pub mod representation;

use crate::Engine;
use crate::errhandler::Slot;
use crate::handle::{Object, Table, kind};
use std::path::PathBuf;

pub struct File {
    pub(crate) errhandler: Slot,
    path: PathBuf,
}

kind!(File, File, FILE_NULL + 1, "file", ERR_FILE);

impl Object for File {
    fn table(mpi: &Engine) -> &Table<Self> {
        &mpi.files
    }
}

impl File {
    pub(crate) fn name(&self) -> String {
        self.path.display().to_string()
    }
}
