use std::{
    ffi::c_int,
    fs::File,
    io,
    os::windows::io::{AsHandle, AsRawHandle, IntoRawHandle},
};

use windows_sys::Win32::System::Console::{
    STD_HANDLE, STD_INPUT_HANDLE, STD_OUTPUT_HANDLE, SetStdHandle,
};

use crate::Stream;

/// Gives the real input and output, and puts others in their places.
pub(super) fn take() -> io::Result<(Stream, Stream, ())> {
    let (input, output) = (private_copy(io::stdin())?, private_copy(io::stdout())?);
    // A program without a console may have been given no standard error.
    let errors = if io::stderr().as_raw_handle().is_null() {
        File::create("NUL")?
    } else {
        private_copy(io::stderr())?
    };
    replace(0, STD_INPUT_HANDLE, File::open("NUL")?)?;
    replace(1, STD_OUTPUT_HANDLE, errors)?;
    Ok((Stream::Blocking(input), Stream::Blocking(output), ()))
}

/// No child inherits the copy.
fn private_copy(stream: impl AsHandle) -> io::Result<File> {
    stream.as_handle().try_clone_to_owned().map(File::from)
}

/// C code uses its runtime's `descriptor`, and Rust the process's `standard` handle. Replacing the
/// descriptor also closes the old handle, which every child would otherwise inherit.
#[expect(unsafe_code, reason = "std cannot replace a standard stream")]
fn replace(descriptor: c_int, standard: STD_HANDLE, with: File) -> io::Result<()> {
    // SAFETY: the C runtime becomes the only owner of the handle.
    let new = unsafe { libc::open_osfhandle(with.into_raw_handle() as isize, libc::O_TEXT) };
    // SAFETY: `new` is open and is ours, and `descriptor` stays open for all who use it.
    let replaced =
        new != -1 && unsafe { libc::dup2(new, descriptor) != -1 && libc::close(new) == 0 };
    if !replaced {
        return Err(io::Error::other("the C runtime has no descriptor to spare"));
    }
    // SAFETY: the descriptor keeps its handle open until the process ends.
    if unsafe { SetStdHandle(standard, libc::get_osfhandle(descriptor) as _) } == 0 {
        return Err(io::Error::last_os_error());
    }
    Ok(())
}
