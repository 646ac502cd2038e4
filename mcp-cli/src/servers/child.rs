//! `-- COMMAND ARGS...`, with `--env` and `--cwd`.

use std::{
    ffi::{OsStr, OsString},
    path::{self, Path, PathBuf},
    process::Command,
};

use crate::exit::Failure;

/// The variable with the tokens that `serve` lets in. No server is to learn them.
pub(crate) const GATEWAY_TOKEN: &str = "MCPCTL_TOKEN";

/// A [`Command`] that can be cloned.
#[derive(Clone)]
pub(crate) struct Child {
    program: OsString,
    args: Vec<OsString>,
    env: Vec<(String, String)>,
    cwd: Option<PathBuf>,
}

impl Child {
    pub(super) fn new(
        program: &OsString,
        args: &[OsString],
        env: &[String],
        cwd: Option<PathBuf>,
    ) -> Result<Self, Failure> {
        if let Some(cwd) = cwd.as_ref().filter(|cwd| !cwd.is_dir()) {
            return Err(Failure::usage(format!("--cwd {}: no such folder", cwd.display())));
        }
        let env = env.iter().map(|text| variable(text)).collect::<Result<_, _>>()?;
        Ok(Self { program: program.clone(), args: args.to_vec(), env, cwd })
    }

    pub(super) fn name(&self) -> String {
        Path::new(&self.program).file_name().unwrap_or(&self.program).to_string_lossy().into()
    }

    /// Its folder, program and arguments. The variables are left out, since they may be passwords.
    pub(super) fn origin(&self) -> Vec<u8> {
        let cwd = path::absolute(self.cwd.as_deref().unwrap_or(".".as_ref())).unwrap_or_default();
        let parts =
            [cwd.as_os_str(), &self.program].into_iter().chain(self.args.iter().map(|it| &**it));
        Vec::from_iter(parts.map(OsStr::as_encoded_bytes)).join(&0)
    }

    pub(super) fn command(self) -> Command {
        let mut command = Command::new(self.program);
        command.env_remove(GATEWAY_TOKEN).args(self.args).envs(self.env);
        if let Some(cwd) = self.cwd {
            command.envs(path::absolute(&cwd).map(|cwd| ("PWD", cwd))).current_dir(cwd);
        }
        command
    }
}

/// Not a clap parser, whose error would repeat a secret.
fn variable(text: &str) -> Result<(String, String), Failure> {
    match text.split_once('=') {
        Some((name, value)) if !name.is_empty() => Ok((name.into(), value.into())),
        _ => Err(Failure::usage("--env must look like NAME=VALUE")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_origin_tells_one_program_s_servers_apart() {
        let origin = |args: &[&str], cwd: Option<&str>| {
            let args = Vec::from_iter(args.iter().map(OsString::from));
            Child { program: "python3".into(), args, env: vec![], cwd: cwd.map(Into::into) }
                .origin()
        };
        assert_eq!(origin(&["a", "b"], None), origin(&["a", "b"], Some(".")));
        assert_ne!(origin(&["a", "b"], None), origin(&["a b"], None));
        assert_ne!(origin(&["a"], None), origin(&["a"], Some("other")));
    }
}
