use std::{
    fmt,
    path::{Path, PathBuf},
};

pub(super) type Read<T> = Result<T, ConfigError>;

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

    pub(super) fn in_field(self, field: &str) -> Self {
        Self { field: Some(field.into()), ..self }
    }
}

impl fmt::Display for ConfigError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.file.iter().try_for_each(|file| write!(f, "{}: ", file.display()))?;
        self.server.iter().try_for_each(|server| write!(f, "server {server:?}: "))?;
        self.field.iter().try_for_each(|field| write!(f, "`{}` ", field.escape_debug()))?;
        f.write_str(&self.problem)
    }
}

impl std::error::Error for ConfigError {}
