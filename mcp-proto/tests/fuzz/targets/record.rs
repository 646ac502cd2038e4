//! Stored records, which may be damaged or another version's.

use mcp_proto::store::Record;

use super::{
    server::play,
    support::{Script, Store},
};

/// The first line is a record, and the rest a script for a server whose store holds it. Records
/// survive a round trip, and the server keeps its promises whatever this one says.
pub fn run(data: &[u8]) {
    let end = data.iter().position(|byte| *byte == b'\n').unwrap_or(data.len());
    let (record, script) = data.split_at(end);
    if let Ok(record) = Record::from_bytes(record) {
        let mut store = Store::default();
        store.put(&record);
        // One with no revisions left cannot be changed, and a session rightly keeps trying.
        if record.revision() < u64::MAX / 2 {
            play(Script(script), Some(store), usize::MAX);
        }
    }
}
