//! Puts the values of variables into a file's text.

use std::{
    collections::HashMap,
    env,
    path::{MAIN_SEPARATOR_STR, PathBuf},
};

use super::{
    error::{Result, wrong},
    fields::Fields,
    place::{App, Place, absolute},
};

#[derive(Clone, PartialEq)]
pub(super) struct Variables {
    pub(super) given: HashMap<String, String>,
    /// The defaults of VS Code's `inputs`.
    inputs: HashMap<String, String>,
    workspace: PathBuf,
    /// Whether `$NAME` counts, as it does for Gemini CLI. Elsewhere it may be part of a password.
    takes_bare: bool,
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
            takes_bare: place.app == Some(App::Gemini),
        }
    }

    pub(super) fn workspace(&self) -> PathBuf {
        let given = self.set("workspaceFolder");
        given.map_or_else(|| self.workspace.clone(), |given| absolute(given.as_ref()))
    }

    pub(super) fn text(&self, field: &str, text: &str) -> Result<String> {
        self.expand(text).map_err(|problem| wrong(field, problem))
    }

    /// Text that may start with `~`.
    pub(super) fn path(&self, field: &str, text: &str) -> Result<String> {
        match text.strip_prefix('~') {
            Some(rest) if rest.is_empty() || rest.starts_with(['/', '\\']) => {
                Ok(self.text(field, "${userHome}")? + &self.text(field, rest)?)
            }
            _ => self.text(field, text),
        }
    }

    /// A variable's value is not expanded in turn.
    fn expand(&self, mut text: &str) -> Result<String, String> {
        let mut expanded = String::new();
        while let Some(at) = text.find(['$', '%']) {
            let (before, rest) = text.split_at(at);
            let (value, after) = if let Some(after) = rest.strip_prefix("$${") {
                ("${".into(), after)
            } else if let Some(rest) = rest.strip_prefix("${") {
                let (inner, after) = rest.split_once('}').ok_or("has a `${` with no `}`")?;
                (self.braced(inner)?, after)
            } else {
                self.bare(rest)
                    .filter(|_| self.takes_bare)
                    .unwrap_or((rest[..1].into(), &rest[1..]))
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
        let set = || self.set(name.strip_prefix("env:").unwrap_or(name));
        match name {
            "workspaceFolder" => self.built_in(name),
            _ => set().or_else(|| self.built_in(name)).or_else(|| self.inputs.get(name).cloned()),
        }
    }

    /// The value that the application gave, or else the one in its environment.
    fn set(&self, name: &str) -> Option<String> {
        self.given.get(name).cloned().or_else(|| env::var(name).ok())
    }

    fn built_in(&self, name: &str) -> Option<String> {
        let path: PathBuf = match name {
            "userHome" => env::home_dir()?,
            "workspaceFolder" | "workspaceRoot" | "CLAUDE_PROJECT_DIR" => self.workspace(),
            "workspaceFolderBasename" => self.workspace().file_name()?.into(),
            "pathSeparator" | "/" => MAIN_SEPARATOR_STR.into(),
            _ => return None,
        };
        path.into_os_string().into_string().ok()
    }
}
