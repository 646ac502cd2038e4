//! What a file's path says: which app wrote it, and which folder is its workspace.

use std::{
    env,
    ffi::OsStr,
    path::{self, Component, Path, PathBuf},
};

/// Where the apps keep a project's file.
const APP_FOLDERS: [&str; 6] = [".vscode", ".cursor", ".zed", ".gemini", ".roo", ".claude"];
/// Claude Code's file with an entry for each project.
pub(super) const CLAUDE_STATE: &str = ".claude.json";
pub(super) const GEMINI_ENABLEMENT: &str = ".gemini/mcp-server-enablement.json";

#[derive(Clone)]
pub(super) struct Place {
    /// The path as the application gave it, for messages.
    pub(super) file: Option<PathBuf>,
    pub(super) app: Option<App>,
    pub(super) workspace: PathBuf,
    /// Whether it is in an app's place for a project's file. Servers then start in the workspace.
    pub(super) is_in_project: bool,
}

/// The apps that give a field a meaning of their own.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum App {
    Claude,
    Cline,
    Gemini,
    Zed,
}

impl Place {
    pub(super) fn nowhere() -> Self {
        let workspace = env::current_dir().unwrap_or_else(|_| ".".into());
        Self { file: None, app: None, workspace, is_in_project: false }
    }

    pub(super) fn of(given: &Path) -> Self {
        let file = absolute(given);
        let folder = file.parent().unwrap_or(&file);
        let app = match (name(folder), name(&file)) {
            (".gemini", _) => Some(App::Gemini),
            (_, ".mcp.json" | CLAUDE_STATE) => Some(App::Claude),
            (_, "cline_mcp_settings.json") => Some(App::Cline),
            _ => None,
        };
        let place = Self { file: Some(given.to_owned()), app, ..Self::nowhere() };
        let above = folder.parent().filter(|_| APP_FOLDERS.contains(&name(folder)));
        let is_in_project = above.is_some() || name(&file) == ".mcp.json";
        if is_for_all_projects(&file, is_in_project) {
            return place;
        }
        Self { workspace: above.unwrap_or(folder).to_owned(), is_in_project, ..place }
    }

    pub(super) fn is_mcp_json(&self) -> bool {
        self.file.as_deref().is_some_and(|file| name(file) == ".mcp.json")
    }

    /// The other files in which the app notes what the user has turned off, in `project` or anywhere.
    pub(super) fn companions(&self, project: &Path) -> Vec<PathBuf> {
        let names: &[&str] = match self.app {
            Some(App::Claude) => {
                &[".claude/settings.json", ".claude/settings.local.json", CLAUDE_STATE]
            }
            Some(App::Gemini) => &[".gemini/settings.json", GEMINI_ENABLEMENT],
            _ => &[],
        };
        let own = self.file.as_deref().map(absolute);
        let folders = [Some(project.to_owned()), env::home_dir()].into_iter().flatten();
        let files = folders.flat_map(|folder| names.iter().map(move |name| folder.join(name)));
        files.filter(|file| Some(file) != own.as_ref()).collect()
    }
}

/// Without `..`, which `path::absolute` keeps. Links stay, so that a server sees the path as given.
pub(super) fn absolute(given: &Path) -> PathBuf {
    let mut clean = PathBuf::new();
    for part in path::absolute(given).as_deref().unwrap_or(given).components() {
        match part {
            Component::ParentDir => _ = clean.pop(),
            part => clean.push(part),
        }
    }
    clean
}

/// Whether it is one of the user's own files. Its folder must not count as the workspace, or a server
/// that is given `${workspaceFolder}` would get the user's whole home.
fn is_for_all_projects(file: &Path, looks_like_project: bool) -> bool {
    let home = env::home_dir().and_then(|home| home.canonicalize().ok());
    let is_home = |folder: &&Path| home.is_some() && folder.canonicalize().ok() == home;
    let Some(path) = file.ancestors().find(is_home).and_then(|home| file.strip_prefix(home).ok())
    else {
        return false;
    };
    let is_under = |places: &[&str]| places.iter().any(|place| path.starts_with(place));
    is_under(&[".cursor", ".gemini", ".claude", CLAUDE_STATE, ".copilot", ".vscode-server"])
        || !looks_like_project
            && is_under(&[".cline", ".config", "Library/Application Support", "AppData/Roaming"])
}

fn name(path: &Path) -> &str {
    path.file_name().and_then(OsStr::to_str).unwrap_or_default()
}
