//! What a file's place says: whose it is, and which folder it is about.

use std::{
    env,
    ffi::OsStr,
    path::{self, Path, PathBuf},
};

/// Where the apps keep a project's file.
const APP_FOLDERS: [&str; 6] = [".vscode", ".cursor", ".zed", ".gemini", ".roo", ".claude"];

#[derive(Clone)]
pub(super) struct Place {
    /// As it was given.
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
        let file = path::absolute(given).unwrap_or_else(|_| given.to_owned());
        let folder = file.parent().unwrap_or(&file);
        let app = match (name(folder), name(&file)) {
            (".gemini", _) => Some(App::Gemini),
            (_, ".mcp.json" | ".claude.json") => Some(App::Claude),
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

    /// The files in which the app notes what the user has turned off.
    pub(super) fn companions(&self) -> Vec<PathBuf> {
        let names: &[&str] = match self.app {
            Some(App::Claude) => &[".claude/settings.json", ".claude/settings.local.json"],
            Some(App::Gemini) => &[".gemini/mcp-server-enablement.json"],
            _ => &[],
        };
        let folders = [Some(self.workspace.clone()), env::home_dir()].into_iter().flatten();
        folders.flat_map(|folder| names.iter().map(move |name| folder.join(name))).collect()
    }
}

/// Such a file's folder is no workspace: a server that is given it would get the user's whole home.
fn is_for_all_projects(file: &Path, looks_like_project: bool) -> bool {
    let Some(path) = env::home_dir().and_then(|home| file.strip_prefix(home).ok()) else {
        return false;
    };
    let is_under = |places: &[&str]| places.iter().any(|place| path.starts_with(place));
    is_under(&[".cursor", ".gemini", ".claude", ".claude.json"])
        || !looks_like_project
            && is_under(&[".cline", ".config", "Library/Application Support", "AppData/Roaming"])
}

fn name(path: &Path) -> &str {
    path.file_name().and_then(OsStr::to_str).unwrap_or_default()
}
