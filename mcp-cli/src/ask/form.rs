//! A form: each field in turn, and then a review.

use mcp_tokio::{Form, JsonObject};

use super::{
    dialog::{Answered, Dialog},
    field::Entry,
};
use crate::output::table::table;

pub(super) async fn fill(dialog: &mut Dialog<'_>, form: &Form) -> Answered<JsonObject> {
    let entries =
        form.fields().map(|(name, field)| Entry::new(name, field.clone(), form.is_required(name)));
    let mut entries = entries.collect::<Vec<_>>();
    if entries.is_empty() {
        let accept =
            |word: &str| matches!(word, "a" | "accept" | "y" | "yes").then(JsonObject::new);
        return dialog.choose("[a]ccept", accept).await;
    }

    dialog.hint("Type :decline or :cancel at any point. You can review before anything is sent.");
    for entry in &mut entries {
        entry.ask(dialog).await?;
    }
    while let Some(index) = review(dialog, &entries).await? {
        entries[index].ask(dialog).await?;
    }
    Ok(entries.into_iter().filter_map(Entry::into_member).collect())
}

/// Gives the index of a field to change, or `None` to send.
async fn review(dialog: &mut Dialog<'_>, entries: &[Entry<'_>]) -> Answered<Option<usize>> {
    let rows = entries.iter().zip(1..).map(|(entry, number)| {
        vec![format!("{number})"), entry.label(), entry.shown().unwrap_or("(left out)".into())]
    });
    dialog.heading("Your answers:");
    dialog.say(&table(&rows.collect::<Vec<_>>(), None));

    let read = |word: &str| match word {
        "s" | "send" | "y" | "yes" => Some(None),
        _ => word.parse::<usize>().ok()?.checked_sub(1).filter(|i| *i < entries.len()).map(Some),
    };
    dialog.choose("[s]end, a number to change", read).await
}
