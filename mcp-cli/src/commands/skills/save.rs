//! `skills NAME --save`: all of a skill, verified, in a new folder.

use std::{
    fs::{self, File},
    io::{self, Write},
    path::{Path, PathBuf},
};

use mcp_tokio::skills::{RemoteSkill, SKILL_MD, Skill};

use super::{failure, names};
use crate::exit::Failure;

/// Writes nothing until every file has been verified. Gives the skill's folder.
pub(super) async fn save(
    skill: &RemoteSkill,
    label: &str,
    under: &Path,
) -> Result<PathBuf, Failure> {
    let id = skill.id();
    let refuse = |why| Failure::server(format!("cannot save {id}: {why}")).at(&id.server);
    let dynamic = || refuse("it is dynamic, so its files cannot be verified".into());
    let manifest = skill.entry().files().ok_or_else(dynamic)?;
    names::check(manifest).map_err(refuse)?;

    let levels = levels(label, skill.entry());
    let folder = levels.iter().fold(under.to_owned(), |path, name| path.join(name));
    if folder.symlink_metadata().is_ok() {
        return Err(Failure::usage(format!("{folder:?} exists; remove it, or save elsewhere")));
    }

    let loaded = skill.load().await.map_err(|error| failure(&id.server, error))?;
    let mut files = Vec::new();
    for file in manifest.iter().filter(|file| file.path != SKILL_MD) {
        let bytes = loaded.read(&file.uri).await.map_err(|error| failure(&id.server, error))?;
        files.push((&*file.path, bytes));
    }
    // It comes last, so that a folder which was left half written is no skill.
    files.push((SKILL_MD, loaded.document().text().into()));

    create(under, &levels)
        .map_err(|error| Failure::usage(format!("cannot make {folder:?}: {error}")))?;
    for (path, bytes) in files {
        if let Err(error) = write(&folder.join(path), &bytes) {
            _ = fs::remove_dir_all(&folder);
            return Err(refuse(format!("{path:?} could not be written: {error}")));
        }
    }
    Ok(folder)
}

/// The server's label, the scheme unless it is the usual one, and then the skill's path.
fn levels(label: &str, skill: &Skill) -> Vec<String> {
    let scheme = skill.uri().split_inclusive(':').next().filter(|scheme| *scheme != "skill:");
    [label].into_iter().chain(scheme).chain(skill.path().split('/')).map(names::escape).collect()
}

/// Makes the skill's folder, which must be new. The server chose the way there, so that must not
/// lead through a link, nor into a skill that was saved before.
fn create(under: &Path, levels: &[String]) -> io::Result<()> {
    fs::create_dir_all(under)?;
    let mut path = under.to_owned();
    for (depth, name) in (1..).zip(levels) {
        path.push(name);
        match fs::create_dir(&path) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists && depth < levels.len() => {
                if !path.symlink_metadata()?.is_dir() {
                    return Err(io::Error::other(format!("{path:?} is a link or a file")));
                }
                if path.join(SKILL_MD).exists() {
                    return Err(io::Error::other(format!("{path:?} is a saved skill")));
                }
            }
            made => made?,
        }
    }
    Ok(())
}

fn write(path: &Path, bytes: &[u8]) -> io::Result<()> {
    path.parent().map_or(Ok(()), fs::create_dir_all)?;
    File::create_new(path)?.write_all(bytes)
}
