//! Which file a command names, and why that would not start.

use std::{
    env,
    ffi::{OsStr, OsString},
    fs,
    io::{self, ErrorKind},
    path::{self, Path, PathBuf},
    process::Command,
};

pub(super) struct Program {
    name: PathBuf,
    directory: Option<PathBuf>,
    /// The `PATH` that the child gets.
    search_path: Option<OsString>,
}

impl Program {
    pub(super) fn of(command: &mut Command) -> Self {
        let inherited = env::var_os("PATH").filter(|_| inherits_environment(command));
        let is_path = |name: &OsStr| {
            if cfg!(windows) { name.eq_ignore_ascii_case("PATH") } else { name == "PATH" }
        };
        let changed = command.get_envs().find(|(name, _)| is_path(name));
        Self {
            name: command.get_program().into(),
            directory: command.get_current_dir().map(PathBuf::from),
            search_path: changed.map_or(inherited, |(_, value)| value.map(OsString::from)),
        }
    }

    /// The executable file that the name stands for, in the child's `PATH` and directory.
    pub(super) fn find(&self) -> Option<PathBuf> {
        self.find_named(&self.name)
    }

    fn find_named(&self, name: &Path) -> Option<PathBuf> {
        let directory = path::absolute(self.directory()).ok()?;
        let mut found = which::which_in_all(name, self.search_path.as_ref(), directory).ok()?;
        // `PATHEXT` also lists scripts that only a shell can start.
        found.find(|file| !cfg!(windows) || has_extension(file, &["exe", "com", "cmd", "bat"]))
    }

    fn directory(&self) -> &Path {
        self.directory.as_deref().unwrap_or(Path::new("."))
    }

    /// The system has one error for a missing program, a missing directory and a missing interpreter.
    pub(super) fn explain(&self, error: &io::Error) -> String {
        if let Some(program) = self.before_arguments() {
            // The arguments may hold a key.
            return format!(
                "cannot start {program:?}: its arguments were given as part of its name; \
                 give the program alone, and each argument separately"
            );
        }
        let place = self.directory.as_ref().map(|directory| format!(" in {directory:?}"));
        let cause = self.directory_fault().or_else(|| self.program_fault(error));
        let cause = cause.unwrap_or_else(|| error.to_string());
        format!("cannot start {:?}{}: {cause}", self.name, place.unwrap_or_default())
    }

    /// The first word, if the name is a whole command line and not a path with spaces.
    fn before_arguments(&self) -> Option<&str> {
        let name = self.name.to_str()?;
        let (first, _) = name.split_once(' ')?;
        let is_line = name.contains(" -")
            || !first.contains(path::is_separator)
            || self.find_named(first.as_ref()).is_some();
        let is_file = self.find().is_some() || self.directory().join(name).exists();
        // A shell would take `KEY=value` for a variable.
        first.split_inclusive('=').next().filter(|_| is_line && !is_file)
    }

    fn directory_fault(&self) -> Option<String> {
        let directory = self.directory.as_ref()?;
        if directory.is_file() {
            return Some("that is a file; give a directory to work in".into());
        }
        // Looking inside takes the same permission as entering.
        let error = fs::metadata(directory.join(".")).err()?;
        Some(match error.kind() {
            ErrorKind::NotFound => {
                "that directory does not exist; create it or give another".into()
            }
            _ => format!("that directory cannot be entered: {error}"),
        })
    }

    fn program_fault(&self, error: &io::Error) -> Option<String> {
        let (found, file) = (self.find(), self.directory().join(&self.name));
        let is_bare = !self.name.to_string_lossy().contains(path::is_separator);
        let cause = match (error.kind(), found) {
            (ErrorKind::NotFound, Some(found)) if cfg!(unix) => {
                return Some(format!(
                    "the interpreter or loader that {found:?} names is missing; \
                     check its `#!` line, which must not end in a carriage return"
                ));
            }
            (ErrorKind::InvalidInput, Some(found)) if cfg!(windows) && is_batch_file(&found) => {
                "a batch file cannot safely be given an argument with a line break or a NUL; \
                 pass that in a variable or a file"
            }
            (ErrorKind::NotFound | ErrorKind::PermissionDenied, None) => {
                if is_bare && self.search_path.is_none() {
                    "its environment has no PATH; set one, or give the program's absolute path"
                } else if is_bare {
                    "no such program is in its PATH; install it, or give its absolute path"
                } else if file.is_dir() {
                    "that is a directory; give the program's file"
                } else if file.try_exists().ok()? {
                    "the file is not executable; make it so, or start its interpreter instead"
                } else {
                    "there is no such file; build or install it, or correct the path"
                }
            }
            _ => return None,
        };
        Some(cause.into())
    }
}

/// std does not say whether `env_clear` was called. But it records the removal of a variable only
/// if there is an environment to remove it from.
pub(super) fn inherits_environment(command: &mut Command) -> bool {
    const UNUSED: &str = "MCP_NO_SUCH_VARIABLE";
    command.env_remove(UNUSED).get_envs().any(|(name, _)| name == UNUSED)
}

pub(super) fn is_batch_file(file: &Path) -> bool {
    has_extension(file, &["cmd", "bat"])
}

fn has_extension(file: &Path, extensions: &[&str]) -> bool {
    file.extension().is_some_and(|its| extensions.iter().any(|one| its.eq_ignore_ascii_case(one)))
}
