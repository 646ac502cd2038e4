//! `--save`: a result's images, sound and binary resources as files.

use std::{
    collections::HashMap,
    fs::{self, File},
    io::{self, Write},
    path::{Path, PathBuf},
};

use clap::Args;
use mcp_tokio::types::Content;

use crate::{exit::Failure, output::screen};

/// The media types that get their own extension. Another's could make the file a program.
const MEDIA: [&str; 4] = ["image/", "audio/", "video/", "application/pdf"];

#[derive(Args)]
pub(crate) struct Save {
    /// Save the result's images, sound and binary resources as new files in this folder
    #[arg(id = "save", long, value_name = "DIR")]
    folder: Option<PathBuf>,
}

impl Save {
    /// For before the request, which may not be one to make twice.
    pub(crate) fn make_folder(&self) -> Result<(), Failure> {
        let Some(folder) = &self.folder else { return Ok(()) };
        fs::create_dir_all(folder).map_err(|error| {
            Failure::usage(format!("--save {}: cannot make the folder: {error}", folder.display()))
        })
    }

    /// Saves all that it can. `content` is called only if there is a folder.
    pub(crate) fn write(
        &self,
        content: impl FnOnce() -> Result<Vec<Content>, Failure>,
    ) -> Result<(), Failure> {
        let Some(folder) = &self.folder else { return Ok(()) };
        let content = content()?;
        let attachments = content.iter().filter_map(Attachment::of).collect::<Vec<_>>();
        if attachments.is_empty() {
            screen::note("mcpctl: the result has no image, sound or binary resource to save");
        }

        let (mut outcome, mut numbers) = (Ok(()), HashMap::new());
        for attachment in attachments {
            let number = numbers.entry((attachment.kind, attachment.extension)).or_insert(1);
            match attachment.write(folder, number) {
                Ok(path) => screen::note(format!("mcpctl: saved {}", path.display())),
                Err(error) => {
                    let (kind, folder) = (attachment.kind, folder.display());
                    let cause = format!("cannot save the {kind} in {folder}: {error}");
                    outcome = Err(Failure::server(cause));
                }
            }
        }
        outcome
    }
}

/// Both parts of its name are static, so that no text of the server's can reach a path.
struct Attachment {
    kind: &'static str,
    extension: &'static str,
    bytes: Option<Vec<u8>>,
}

impl Attachment {
    fn of(block: &Content) -> Option<Self> {
        let (kind, mime_type, bytes) = match block {
            Content::Image(media) => ("image", Some(&media.mime_type), media.bytes()),
            Content::Audio(media) => ("audio", Some(&media.mime_type), media.bytes()),
            Content::Resource(embedded) if embedded.resource.text.is_none() => {
                ("resource", embedded.resource.mime_type.as_ref(), embedded.resource.bytes())
            }
            _ => return None,
        };
        let extension = mime_type
            .map(|mime_type| mime_type.to_ascii_lowercase())
            .filter(|mime_type| MEDIA.iter().any(|media| mime_type.starts_with(media)))
            .and_then(mime2ext::mime2ext);
        let extension = match extension {
            // The table's first choice for `audio/mpeg`, which few players know.
            Some("mpga") => "mp3",
            other => other.unwrap_or("bin"),
        };
        Some(Self { kind, extension, bytes })
    }

    /// Takes the first number that is free, from `number` on.
    fn write(&self, folder: &Path, number: &mut usize) -> io::Result<PathBuf> {
        let bytes = self.bytes.as_ref().ok_or(io::Error::other("it is not valid base64"))?;
        loop {
            let path = folder.join(format!("{}-{number}.{}", self.kind, self.extension));
            match File::create_new(&path) {
                Err(error) if error.kind() == io::ErrorKind::AlreadyExists => *number += 1,
                file => return file?.write_all(bytes).map(|()| path),
            }
        }
    }
}
