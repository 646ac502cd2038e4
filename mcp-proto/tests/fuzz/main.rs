//! Replays `fuzz/seeds` through the fuzz targets. An input that ever failed is kept there too.

#![expect(clippy::disallowed_methods, reason = "the seeds are files")]

use std::{fs, panic, path::Path};

pub mod targets;

macro_rules! replay {
    ($($target:ident),*) => {$(
        #[test]
        fn $target() {
            replay(stringify!($target), targets::$target::run);
        }
    )*};
}

replay!(client, forms, http, operations, record, server, sse, uri_template);

fn replay(target: &str, run: fn(&[u8])) {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../fuzz/seeds").join(target);
    let seeds = fs::read_dir(&folder).unwrap_or_else(|error| panic!("{folder:?}: {error}"));
    let seeds = seeds.map(|seed| seed.unwrap().path()).collect::<Vec<_>>();
    assert!(!seeds.is_empty(), "{folder:?} is empty");
    for seed in seeds {
        let data = fs::read(&seed).unwrap();
        assert!(panic::catch_unwind(|| run(&data)).is_ok(), "{seed:?} fails");
    }
}
