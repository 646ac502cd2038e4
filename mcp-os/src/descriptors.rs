/// How many more files and sockets this process may open, if there is a limit.
#[cfg(unix)]
pub fn free_descriptors() -> Option<usize> {
    // A system that does not list them all is taken to have few open.
    let open = std::fs::read_dir("/dev/fd").map_or(0, Iterator::count);
    Some(limit()?.saturating_sub(open))
}

/// How many more files and sockets this process may open, if there is a limit.
#[cfg(not(unix))]
pub fn free_descriptors() -> Option<usize> {
    None
}

#[cfg(unix)]
#[expect(unsafe_code, reason = "std cannot read a resource limit")]
fn limit() -> Option<usize> {
    let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: the pointer is to a value of the right type, which outlives the call.
    let status = unsafe { libc::getrlimit(libc::RLIMIT_NOFILE, &mut limit) };
    if status == -1 || limit.rlim_cur == libc::RLIM_INFINITY {
        return None;
    }
    limit.rlim_cur.try_into().ok()
}
