use std::{
    fs::File,
    io::{self, IsTerminal},
    os::{
        fd::{AsFd, AsRawFd, OwnedFd, RawFd},
        unix::{
            fs::{FileTypeExt, MetadataExt},
            net::UnixStream,
        },
    },
};

use crate::Stream;

/// Gives the real input and output, and puts others in their places.
pub(super) fn take() -> io::Result<(Stream, Stream, [Option<BlocksOnDrop>; 2])> {
    let (input, output) = (private_copy(io::stdin())?, private_copy(io::stdout())?);
    let errors = private_copy(io::stderr())?;
    let null = File::options().read(true).write(true).open("/dev/null")?;

    // Under `2>&1`, standard error would lead stray output back among the messages.
    let leads_back = is_same(&output, &errors)? && !output.is_terminal();
    replace(libc::STDIN_FILENO, &null)?;
    replace(libc::STDOUT_FILENO, if leads_back { &null } else { &errors })?;

    let (input, input_mode) = stream(input, &errors)?;
    let (output, output_mode) = stream(output, &errors)?;
    Ok((input, output, [input_mode, output_mode]))
}

/// No child inherits the copy.
fn private_copy(stream: impl AsFd) -> io::Result<File> {
    stream.as_fd().try_clone_to_owned().map(File::from)
}

fn is_same(a: &File, b: &File) -> io::Result<bool> {
    let (a, b) = (a.metadata()?, b.metadata()?);
    Ok((a.dev(), a.ino()) == (b.dev(), b.ino()))
}

#[expect(unsafe_code, reason = "std cannot replace a standard stream")]
fn replace(standard: RawFd, with: &File) -> io::Result<()> {
    // SAFETY: the call takes no pointer, and the number stays open for all who have borrowed it.
    if unsafe { libc::dup2(with.as_raw_fd(), standard) } == -1 {
        return Err(io::Error::last_os_error());
    }
    Ok(())
}

/// A thread for each read and write costs many times what a call does, so pipes and sockets (Node
/// gives its children sockets) go on the reactor. Files cannot, and a terminal must not be made
/// non-blocking under its shell. Nor must standard error, or `eprintln!` could panic.
fn stream(file: File, errors: &File) -> io::Result<(Stream, Option<BlocksOnDrop>)> {
    let kind = file.metadata()?.file_type();
    if !(kind.is_fifo() || kind.is_socket()) || is_same(&file, errors)? {
        return Ok((Stream::Blocking(file), None));
    }
    let mode = BlocksOnDrop(OwnedFd::from(file.try_clone()?).into());
    Ok((Stream::pipe(file)?, Some(mode)))
}

/// The mode is shared with every process that has the stream, so it is put back afterwards.
pub(super) struct BlocksOnDrop(UnixStream);

impl Drop for BlocksOnDrop {
    fn drop(&mut self) {
        let _ = self.0.set_nonblocking(false);
    }
}
