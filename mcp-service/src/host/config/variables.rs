//! Puts the values of variables into a file's text.

use std::{
    collections::HashMap,
    env,
    path::{MAIN_SEPARATOR_STR, Path, PathBuf},
};

use super::{
    error::Read,
    fields::{Fields, wrong},
    place::{App, Place},
};

#[derive(Clone)]
pub(super) struct Variables {
    pub(super) given: HashMap<String, String>,
    /// The defaults of VS Code's `inputs`.
    inputs: HashMap<String, String>,
    workspace: PathBuf,
    /// Whether `$NAME` counts in every field, as it does for Gemini CLI.
    bare_everywhere: bool,
}

impl Variables {
    pub(super) fn new(root: &Fields<'_>, place: &Place) -> Self {
        // An input that is malformed has no default, which fails only the servers that use it.
        let inputs = ["inputs", "mcp.inputs"].map(|field| root.objects(field).ok().flatten());
        let default = |input: Fields<'_>| {
            Some((format!("input:{}", input.text("id").ok()??), input.text("default").ok()??))
        };
        Self {
            given: HashMap::new(),
            inputs: inputs.into_iter().flatten().flatten().filter_map(default).collect(),
            workspace: place.workspace.clone(),
            bare_everywhere: place.app == Some(App::Gemini),
        }
    }

    pub(super) fn workspace(&self) -> &Path {
        self.given.get("workspaceFolder").map_or(&self.workspace, Path::new)
    }

    /// `$NAME` stays as it is, since it may be meant for a shell that the command starts.
    pub(super) fn text(&self, field: &str, text: &str) -> Read<String> {
        self.expand(text, self.bare_everywhere).map_err(|problem| wrong(field, problem))
    }

    /// Text that may start with `~`.
    pub(super) fn path(&self, field: &str, text: &str) -> Read<String> {
        match text.strip_prefix('~') {
            Some(rest) if rest.is_empty() || rest.starts_with(['/', '\\']) => {
                Ok(self.text(field, "${userHome}")? + &self.text(field, rest)?)
            }
            _ => self.text(field, text),
        }
    }

    /// The value of a variable or a header, which no shell will read.
    pub(super) fn value(&self, field: &str, text: &str) -> Read<String> {
        self.expand(text, true).map_err(|problem| wrong(field, problem))
    }

    /// What is put in is not looked at again.
    fn expand(&self, mut text: &str, takes_bare: bool) -> Result<String, String> {
        let mut expanded = String::new();
        while let Some(at) = text.find(['$', '%']) {
            let (before, rest) = text.split_at(at);
            let (value, after) = if let Some(after) = rest.strip_prefix("$${") {
                ("${".into(), after)
            } else if let Some(rest) = rest.strip_prefix("${") {
                let (inner, after) = rest.split_once('}').ok_or("has a `${` with no `}`")?;
                (self.braced(inner)?, after)
            } else {
                self.bare(rest).filter(|_| takes_bare).unwrap_or((rest[..1].into(), &rest[1..]))
            };
            expanded.extend([before, &value]);
            text = after;
        }
        Ok(expanded + text)
    }

    fn braced(&self, inner: &str) -> Result<String, String> {
        if inner.contains('{') {
            return Err("has a `{` inside a `${...}`, which cannot be nested".into());
        }
        if let Some((name, default)) = inner.split_once(":-") {
            return Ok(self.look_up(name).filter(|it| !it.is_empty()).unwrap_or(default.into()));
        }
        self.look_up(inner).ok_or_else(|| {
            let advice = if inner.starts_with("input:") {
                "; only an editor asks for it, so write `${env:NAME}` in its place"
            } else {
                ""
            };
            format!("uses the variable {inner:?}, which is not set{advice}")
        })
    }

    /// `$NAME`, or `%NAME%` on Windows. One that is not set may be part of a password, and stays.
    fn bare<'t>(&self, text: &'t str) -> Option<(String, &'t str)> {
        let (sign, rest) = text.split_at(1);
        let end = rest.find(|c: char| !c.is_ascii_alphanumeric() && c != '_');
        let (name, mut after) = rest.split_at(end.unwrap_or(rest.len()));
        if sign == "%" {
            after = after.strip_prefix('%').filter(|_| cfg!(windows))?;
        }
        // Shells export `_`, which nobody means.
        let is_name = name.contains(|c: char| c.is_ascii_alphabetic());
        Some((self.look_up(&format!("env:{name}")).filter(|_| is_name)?, after))
    }

    fn look_up(&self, name: &str) -> Option<String> {
        let plain = name.strip_prefix("env:").unwrap_or(name);
        let known = self.given.get(plain).cloned().or_else(|| self.built_in(name));
        known.or_else(|| env::var(plain).ok()).or_else(|| self.inputs.get(name).cloned())
    }

    fn built_in(&self, name: &str) -> Option<String> {
        let path: PathBuf = match name {
            "userHome" => env::home_dir()?,
            "workspaceFolder" | "workspaceRoot" | "CLAUDE_PROJECT_DIR" => self.workspace().into(),
            "workspaceFolderBasename" => self.workspace().file_name()?.into(),
            "pathSeparator" | "/" => MAIN_SEPARATOR_STR.into(),
            _ => return None,
        };
        path.into_os_string().into_string().ok()
    }
}
