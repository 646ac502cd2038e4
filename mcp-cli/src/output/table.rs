//! Aligned columns.

use console::{Alignment, measure_text_width, pad_str, truncate_str};

use super::text::one_line;

/// A longer cell overflows, so that one long name does not spread out every row.
const MAX_COLUMN: usize = 48;
const GAP: &str = "  ";

/// Lays out rows of equal length. The last two columns are cut to share what is left of `width`;
/// those before them hold names, which must stay whole.
pub(crate) fn table(rows: &[Vec<String>], width: Option<usize>) -> String {
    let mut lines = vec![String::new(); rows.len()];
    let mut room = width.unwrap_or(usize::MAX);
    let columns = rows.first().map_or(0, Vec::len);
    for column in 0..columns {
        let share = match columns - column {
            1 => room.max(1),
            2 if width.is_some() => (room / 2).clamp(1, MAX_COLUMN),
            _ => usize::MAX,
        };
        let cut =
            |row: &Vec<String>| truncate_str(&one_line(&row[column]), share, "…").into_owned();
        let cells = rows.iter().map(cut).collect::<Vec<_>>();
        let widths = cells.iter().map(|cell| measure_text_width(cell));
        let widest = widths.max().unwrap_or(0).min(MAX_COLUMN);
        for (line, cell) in lines.iter_mut().zip(&cells) {
            *line += &pad_str(cell, widest, Alignment::Left, None);
            *line += GAP;
        }
        room = room.saturating_sub(widest + GAP.len());
    }
    lines.iter().map(|line| line.trim_end()).collect::<Vec<_>>().join("\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn columns_align_by_what_is_shown() {
        let rows = [["世界", "wide"], ["\x07", "one\ntwo three four"], ["a", ""]];
        let rows = rows.map(|row| row.map(String::from).to_vec());
        assert_eq!(table(&rows, None), "世界    wide\n\\u0007  one two three four\na");
        assert_eq!(table(&rows, Some(16)), "世界    wide\n\\u0007  one two…\na");
    }
}
