use std::{
    fmt,
    path::{Path, PathBuf},
};

pub(super) type Result<T, E = ConfigError> = std::result::Result<T, E>;

/// A mistake in a [`HostConfig`](super::HostConfig). Its message names the file, the server and the field.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ConfigError {
    file: Option<PathBuf>,
    server: Option<String>,
    field: Option<String>,
    problem: String,
}

impl ConfigError {
    pub(super) fn new(problem: impl ToString) -> Self {
        Self { file: None, server: None, field: None, problem: problem.to_string() }
    }

    /// Keeps a file that is named already.
    pub(super) fn in_file(self, file: Option<&Path>) -> Self {
        Self { file: self.file.or(file.map(Path::to_owned)), ..self }
    }

    pub(super) fn in_server(self, server: &str) -> Self {
        Self { server: Some(server.into()), ..self }
    }
}

/// A mistake in a field. `problem` follows its name, as in "must be a string".
pub(super) fn wrong(field: &str, problem: impl ToString) -> ConfigError {
    ConfigError { field: Some(field.into()), ..ConfigError::new(problem) }
}

impl fmt::Display for ConfigError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(file) = &self.file {
            write!(f, "{}: ", file.display())?;
        }
        if let Some(server) = &self.server {
            write!(f, "server {server:?}: ")?;
        }
        if let Some(field) = &self.field {
            write!(f, "`{}` ", field.escape_debug())?;
        }
        f.write_str(&self.problem)
    }
}

impl std::error::Error for ConfigError {}
