//! Reads skills from the disk, and nothing from outside their folder.

use std::{
    collections::BTreeMap,
    ffi::OsStr,
    fs::{self, File},
    io::{self, Read},
    path::{Path, PathBuf},
};

use mcp_proto_extensions::skills::{Family, InvalidSkill, MAX_BYTES, SKILL_MD};

/// What tools leave in a folder. Names that start with a dot are left out too.
const LITTER: [&str; 6] =
    ["__MACOSX", "__pycache__", "desktop.ini", "Icon\r", "node_modules", "Thumbs.db"];

/// More files and folders than this mean that the wrong folder was given.
const MAX_ENTRIES: usize = 100_000;

/// An error's place is a path that starts with `folder`.
pub(super) fn read(folder: &Path) -> Result<Vec<Family>, InvalidSkill> {
    let root = folder.canonicalize().map_err(at(folder))?;
    let found = walk(folder)?;
    // A folder that is a skill itself is served under its own name.
    let is_skill = found.iter().any(|path| path == Path::new(SKILL_MD));
    let name = folder.file_name().or(root.file_name()).filter(|_| is_skill).unwrap_or_default();
    let key = |path: &Path| {
        let path = Path::new(name).join(path);
        Vec::from_iter(path.iter().map(OsStr::to_string_lossy)).join("/")
    };

    let files = BTreeMap::from_iter(found.into_iter().map(|path| (key(&path), path)));
    let read = |key: &str| read_file(&root, &files[key]).map_err(|why| InvalidSkill::new(key, why));
    Family::find_all(&files.keys().cloned().collect(), read).map_err(|error| {
        let place = Path::new(&error.place);
        at(&folder.join(place.strip_prefix(name).unwrap_or(place)))(error.cause)
    })
}

/// The paths from `folder` of all that is in it, but for folders. It enters no link.
fn walk(folder: &Path) -> Result<Vec<PathBuf>, InvalidSkill> {
    let (mut found, mut unvisited, mut count) = (Vec::new(), vec![PathBuf::new()], 0);
    while let Some(parent) = unvisited.pop() {
        let place = folder.join(&parent);
        for entry in fs::read_dir(&place).map_err(at(&place))? {
            let entry = entry.map_err(at(&place))?;
            count += 1;
            if count > MAX_ENTRIES {
                return Err(at(folder)(format!("it holds more than {MAX_ENTRIES} files")));
            }
            if is_left_out(&entry.file_name()) {
                continue;
            }
            let path = parent.join(entry.file_name());
            if entry.file_type().map_err(at(&entry.path()))?.is_dir() {
                unvisited.push(path);
            } else if entry.path().is_dir() {
                return Err(at(&entry.path())("links to folders are not followed; copy it here"));
            } else {
                found.push(path);
            }
        }
    }
    Ok(found)
}

/// `root` has no link in it.
fn read_file(root: &Path, path: &Path) -> io::Result<Vec<u8>> {
    let refuse = |why| Err(io::Error::other(why));
    if path.to_str().is_none() {
        return refuse("its name is not UTF-8; rename it");
    }
    let target = root.join(path).canonicalize()?;
    match target.strip_prefix(root) {
        Err(_) => return refuse("it is a link that leaves the folder; copy the file here"),
        Ok(inside) if inside.iter().any(is_left_out) => {
            return refuse("it is a link to a hidden file; copy the file here");
        }
        // Opening a pipe would wait for a writer.
        Ok(_) if !target.is_file() => return refuse("it is not a regular file; remove it"),
        Ok(_) => {}
    }
    let mut bytes = Vec::new();
    File::open(target)?.take(MAX_BYTES + 1).read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// Hidden files hold secrets and history, and an editor's backup holds what was taken out.
fn is_left_out(name: &OsStr) -> bool {
    let name = name.to_string_lossy();
    let is_backup = name.ends_with('~') || (name.starts_with('#') && name.ends_with('#'));
    // Where a download came from, which becomes a file when it is copied from Windows to WSL.
    let is_download_mark = name.ends_with(":Zone.Identifier");
    name.starts_with('.') || is_backup || is_download_mark || LITTER.contains(&&*name)
}

fn at<E: std::fmt::Display>(place: &Path) -> impl Fn(E) -> InvalidSkill {
    move |cause| InvalidSkill::new(place.to_string_lossy(), cause)
}
