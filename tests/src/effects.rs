//! A file in which handlers leave a trace, for a check to count how often they ran.

use std::{
    fmt::Display,
    fs::File,
    io::{self, Write},
    path::Path,
    sync::Arc,
};

/// The default one notes nothing.
#[derive(Clone, Debug, Default)]
pub struct Effects(Option<Arc<File>>);

impl Effects {
    /// Appends to the file at `path`, which other processes may share.
    pub fn open(path: &Path) -> io::Result<Self> {
        Ok(Self(Some(File::options().create(true).append(true).open(path)?.into())))
    }

    /// Appends a line, in one write.
    pub fn note(&self, line: impl Display) -> io::Result<()> {
        let Some(mut file) = self.0.as_deref() else { return Ok(()) };
        file.write_all(format!("{line}\n").as_bytes())
    }
}
