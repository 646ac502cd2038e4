//! Finds on Windows what std does not: `npx.cmd` for `npx`, and a path from the child's directory.

use std::{path::Path, process::Command};

use super::program::{Program, inherits_environment, is_batch_file};

/// std runs a batch file through `cmd.exe` itself. It quotes each argument so that it stays text,
/// and refuses one that it cannot quote.
pub(super) fn resolve(mut command: Command, program: &Program) -> Command {
    let name = Path::new(command.get_program());
    let is_from_directory =
        name.is_relative() && name.components().count() > 1 && command.get_current_dir().is_some();
    // A command's program cannot be changed, and a copy lacks whatever std cannot read back.
    let Some(file) = program.find().filter(|file| is_batch_file(file) || is_from_directory) else {
        return command;
    };
    let mut copy = Command::new(file);
    copy.args(command.get_args());
    if let Some(directory) = command.get_current_dir() {
        copy.current_dir(directory);
    }
    if !inherits_environment(&mut command) {
        copy.env_clear();
    }
    for (name, value) in command.get_envs() {
        match value {
            Some(value) => copy.env(name, value),
            None => copy.env_remove(name),
        };
    }
    copy
}

/// A shell script stands in for the batch file.
#[cfg(all(test, unix))]
mod tests {
    use std::{fs, os::unix::fs::PermissionsExt};

    use super::*;

    fn resolved(mut command: Command) -> Command {
        let program = Program::of(&mut command);
        resolve(command, &program)
    }

    #[test]
    fn a_batch_file_keeps_its_arguments_directory_and_environment() {
        let folder = tempfile::tempdir().unwrap();
        let file = folder.path().join("npx.cmd");
        let script = "#!/bin/sh\necho \"$1|$PWD|$GIVEN|$CARGO_PKG_NAME|$CARGO_PKG_VERSION\"";
        fs::write(&file, script).unwrap();
        fs::set_permissions(&file, fs::Permissions::from_mode(0o755)).unwrap();

        for (clear, inherited) in [(false, env!("CARGO_PKG_NAME")), (true, "")] {
            let mut command = Command::new("npx.cmd");
            if clear {
                command.env_clear();
            }
            command.arg("a & b").current_dir("/").env("PATH", folder.path()).env("GIVEN", "given");
            command.env_remove("CARGO_PKG_VERSION");
            let mut command = resolved(command);
            assert_eq!(command.get_program(), file);
            let output = String::from_utf8(command.output().unwrap().stdout).unwrap();
            assert_eq!(output, format!("a & b|/|given|{inherited}|\n"));
        }
    }

    #[test]
    fn a_relative_path_starts_from_the_childs_directory() {
        let mut command = Command::new("bin/sh");
        command.current_dir("/");
        assert_eq!(resolved(command).get_program(), "/bin/sh");
    }

    #[test]
    fn any_other_command_is_left_alone() {
        assert_eq!(resolved(Command::new("sh")).get_program(), "sh");
    }
}
