pub(super) fn random() -> u64 {
    getrandom::u64().expect("the system has no source of randomness")
}
