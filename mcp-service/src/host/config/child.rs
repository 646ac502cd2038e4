//! An entry's command, and the environment that it gets.

use std::{env, path::Path, process::Command};

use super::{
    error::{Result, wrong},
    fields::{Fields, Pairs},
    place::Place,
    text::read_text,
    variables::Variables,
};

/// What the official SDKs pass on. Any other variable may be a key that is meant for someone else.
const INHERITED: &[&str] = if cfg!(windows) {
    &[
        "APPDATA",
        "HOMEDRIVE",
        "HOMEPATH",
        "LOCALAPPDATA",
        "PATH",
        "PATHEXT",
        "PROCESSOR_ARCHITECTURE",
        "PROGRAMFILES",
        "SYSTEMDRIVE",
        "SYSTEMROOT",
        "TEMP",
        "USERNAME",
        "USERPROFILE",
    ]
} else {
    &["HOME", "LOGNAME", "PATH", "SHELL", "TERM", "USER"]
};

#[derive(Clone, PartialEq)]
pub(super) struct Child {
    program: String,
    args: Vec<String>,
    env: Pairs,
    env_file: Option<String>,
    cwd: Option<String>,
}

impl Child {
    pub(super) fn read(program: String, fields: &Fields<'_>) -> Result<Self> {
        let env = fields.pairs("env")?;
        // `"KEY=value"` as a name would be shown by any message that named it.
        if env.iter().any(|(name, _)| name.is_empty() || name.contains('=')) {
            return Err(wrong("env", "has a name that is empty or holds a `=`"));
        }
        Ok(Self {
            program,
            args: fields.list("args")?.unwrap_or_default(),
            env,
            env_file: fields.text("envFile")?,
            cwd: fields.text("cwd")?,
        })
    }

    pub(super) fn command(&self, variables: &Variables, place: &Place) -> Result<Command> {
        let mut command = Command::new(variables.path("command", &self.program)?);
        for argument in &self.args {
            command.arg(variables.path("args", argument)?);
        }

        let start = Some(variables.workspace()).filter(|_| place.is_in_project);
        if let Some(cwd) = &self.cwd {
            command.current_dir(start.unwrap_or_default().join(variables.path("cwd", cwd)?));
        } else if let Some(start) = start {
            command.current_dir(start);
        }

        inherit_little(&mut command);
        if let Some(file) = &self.env_file {
            let file = variables.workspace().join(variables.path("envFile", file)?);
            command.envs(read_env_file(&file)?);
        }
        for (name, text) in &self.env {
            match text {
                Some(text) => command.env(name, variables.text(&format!("env.{name}"), text)?),
                None => command.env_remove(name),
            };
        }
        Ok(command)
    }
}

pub(super) fn check_program(command: &Command) -> Result<()> {
    let own_path = command.get_envs().find(|(name, _)| name.eq_ignore_ascii_case("PATH"));
    let path = own_path.map_or_else(|| env::var_os("PATH"), |(_, path)| path.map(Into::into));
    let folder = super::place::absolute(command.get_current_dir().unwrap_or(Path::new(".")));
    let found = which::which_in(command.get_program(), path, folder);
    found.map(drop).map_err(|_| wrong("command", "is not a program that can be found and run"))
}

/// Removes each variable by name, since `env_clear` is invisible to code that copies a `Command`.
fn inherit_little(command: &mut Command) {
    for (name, value) in env::vars_os() {
        let is_inherited = INHERITED
            .iter()
            .any(|safe| name == *safe || cfg!(windows) && name.eq_ignore_ascii_case(safe));
        // Bash takes such a value for a function.
        if !is_inherited || value.as_encoded_bytes().starts_with(b"()") {
            command.env_remove(name);
        }
    }
}

fn read_env_file(file: &Path) -> Result<impl Iterator<Item = (String, String)>> {
    let entries = read_text(file).map_err(Into::into).and_then(|text| dotenvor::parse_str(&text));
    let entries =
        entries.map_err(|error| wrong("envFile", format!("{file:?} cannot be read: {error}")))?;
    Ok(entries.into_iter().map(|entry| (entry.key, entry.value)))
}
