use std::{fs, io, path::Path};

/// Reads UTF-8, or whatever a byte order mark says.
pub(super) fn read_text(path: &Path) -> io::Result<String> {
    let bytes = fs::read(path)?;
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(&bytes);
    if is_malformed || text.contains('\0') {
        return Err(io::Error::other("it is not UTF-8 text; save it as that"));
    }
    Ok(text.into_owned())
}
