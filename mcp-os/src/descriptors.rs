/// How many files and sockets this process may have open, if there is a limit.
#[cfg(unix)]
#[expect(unsafe_code, reason = "std cannot read a resource limit")]
pub fn descriptor_limit() -> Option<usize> {
    let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: the pointer is to a value of the right type, which outlives the call.
    let status = unsafe { libc::getrlimit(libc::RLIMIT_NOFILE, &mut limit) };
    if status == -1 || limit.rlim_cur == libc::RLIM_INFINITY {
        return None;
    }
    limit.rlim_cur.try_into().ok()
}

/// How many files and sockets this process may have open, if there is a limit.
#[cfg(not(unix))]
pub fn descriptor_limit() -> Option<usize> {
    None
}
