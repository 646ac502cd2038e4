use mcp_proto::{Revision, Revisions};
use serde_json::json;

use crate::decode;

#[test]
fn names_order_and_eras_agree() {
    let table = [
        (Revision::V2026_07_28, "2026-07-28", true),
        (Revision::V2025_11_25, "2025-11-25", false),
        (Revision::V2025_06_18, "2025-06-18", false),
        (Revision::V2025_03_26, "2025-03-26", false),
        (Revision::V2024_11_05, "2024-11-05", false),
    ];
    assert!(Revisions::ALL.iter().eq(table.map(|(revision, ..)| revision)));
    assert!(Revisions::ALL.iter().is_sorted_by(|a, b| a > b));
    for (revision, name, modern) in table {
        assert_eq!((name.parse(), revision.to_string()), (Ok(revision), name.to_owned()));
        assert_eq!(json!(revision), name);
        assert_eq!(decode::<Revision>(&json!(name)).unwrap(), revision);
        assert_eq!((revision.is_modern(), Revisions::LEGACY.contains(revision)), (modern, !modern));
    }
}

#[test]
fn an_unknown_name_is_refused_with_the_known_ones() {
    for name in ["", "2025-11-26", " 2025-11-25", "latest"] {
        assert!(
            name.parse::<Revision>().unwrap_err().to_string().contains("2026-07-28, 2025-11-25")
        );
        assert!(decode::<Revision>(&json!(name)).is_err());
    }
}

#[test]
fn sets_list_the_newest_first() {
    let (old, new) = (Revision::V2024_11_05, Revision::V2025_11_25);
    assert_eq!(Revisions::from_iter([old, new, old]).to_string(), "2025-11-25, 2024-11-05");
    assert!(Revisions::from(old).iter().eq([old]));
    assert_eq!(Revisions::from_iter([]).iter().count(), 0);
}
