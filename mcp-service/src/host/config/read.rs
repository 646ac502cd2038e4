//! From the file's text to its servers.

use std::{io::ErrorKind, path::Path};

use super::{
    entry::Entry,
    error::{ConfigError, Result, wrong},
    fields::{Fields, parse},
    place::{App, CLAUDE_STATE, GEMINI_ENABLEMENT, Place},
    policy::Policy,
    text::read_text,
    variables::Variables,
};

const SECTIONS: [&str; 4] = ["mcpServers", "servers", "mcp.servers", "context_servers"];

#[derive(Clone)]
pub(super) struct Server {
    pub(super) name: String,
    /// `None` if it is disabled.
    pub(super) entry: Result<Option<Entry>>,
}

pub(super) fn read(text: &str, place: &Place) -> Result<(Vec<Server>, Variables)> {
    let value = parse(text)?;
    let has_servers = |it: &Fields<'_>| SECTIONS.iter().any(|field| !it.all(field).is_empty());
    let root = value.as_ref().and_then(Fields::of).unwrap_or_default();
    // A `.code-workspace` file nests VS Code's settings.
    let root = root
        .object("settings")
        .ok()
        .filter(|it| has_servers(it) && !has_servers(&root))
        .unwrap_or(root);
    let (folder, project) = claude_project(&root, &place.workspace);
    if !has_servers(&root) && !has_servers(&project) {
        let problem =
            "it must be an object with `mcpServers`, `servers`, `mcp.servers` or `context_servers`";
        return Err(ConfigError::new(problem));
    }

    // A restriction that cannot be read could be meant for any server, so it fails the whole file.
    let mut policy = Policy::new(place.is_mcp_json());
    policy.add(&root, place.file.as_deref())?;
    policy.add(&project, place.file.as_deref())?;
    for file in place.companions(folder) {
        add_companion(&mut policy, &file, folder).map_err(|error| error.in_file(Some(&file)))?;
    }

    let mut all = servers(&root, place, &policy)?;
    for server in servers(&project, place, &policy)? {
        all.retain(|known| known.name != server.name);
        all.push(server);
    }
    Ok((all, Variables::new(&root, place)))
}

fn servers(settings: &Fields<'_>, place: &Place, policy: &Policy) -> Result<Vec<Server>> {
    let mut servers = Vec::<Server>::new();
    for (field, section) in SECTIONS
        .iter()
        .flat_map(|field| settings.all(field).into_iter().map(move |it| (*field, it)))
    {
        let not_object = || wrong(field, "must be an object with a member for each server");
        let app = if field == "context_servers" { Some(App::Zed) } else { place.app };
        for (name, value) in Fields::of(section).ok_or_else(not_object)?.members {
            // `"//": "..."` is how plain JSON gets a comment.
            if value.as_string_lit().is_some() && name.starts_with(['/', '_', '$', '#']) {
                continue;
            }
            let entry = if policy.allows(name) { Entry::read(name, value, app) } else { Ok(None) };
            let entry = entry.and_then(|it| it.map(|it| policy.restrict(name, it)).transpose());
            match servers.iter_mut().find(|known| known.name == name) {
                None => servers.push(Server { name: name.into(), entry }),
                // A file that two apps share may have a server once for each.
                Some(known) if known.entry == entry => {}
                Some(known) => {
                    known.entry = Err(ConfigError::new("it is there twice; rename or remove one"))
                }
            }
        }
    }
    Ok(servers)
}

/// `.claude.json` has servers and restrictions for each folder. The nearest one counts.
fn claude_project<'a, 'p>(root: &Fields<'a>, workspace: &'p Path) -> (&'p Path, Fields<'a>) {
    let projects = root.object("projects").unwrap_or_default().members;
    let find = |folder| {
        let (_, project) = projects.iter().find(|(key, _)| Path::new(key) == folder)?;
        Some((folder, Fields::of(project)?))
    };
    workspace.ancestors().find_map(find).unwrap_or((workspace, Fields::default()))
}

fn add_companion(policy: &mut Policy, file: &Path, project: &Path) -> Result<()> {
    let text = match read_text(file) {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
            return Ok(());
        }
        text => text.map_err(ConfigError::new)?,
    };
    let Some(value) = parse(&text)? else { return Ok(()) };
    let settings = Fields::of(&value).ok_or(ConfigError::new("it must be an object"))?;
    if file.ends_with(GEMINI_ENABLEMENT) {
        policy.add_enablement(&settings)
    } else if file.ends_with(CLAUDE_STATE) {
        policy.add(&claude_project(&settings, project).1, Some(file))
    } else {
        policy.add(&settings, Some(file))
    }
}
