//! Aligned columns.

use console::{Alignment, measure_text_width, pad_str, truncate_str};

use super::text::one_line;

/// A longer cell overflows, so that one long name does not spread out every row.
const MAX_COLUMN: usize = 48;

/// Lays out rows of equal length. Only the last column is ever cut to fit `width`.
pub(crate) fn table(rows: &[Vec<String>], width: Option<usize>) -> String {
    let rows = rows.iter().map(|row| row.iter().map(|cell| one_line(cell)).collect());
    let rows = rows.collect::<Vec<Vec<_>>>();
    let column = |i: usize| {
        let cells = rows.iter().map(|row| measure_text_width(&row[i]));
        cells.filter(|width| *width <= MAX_COLUMN).max().unwrap_or(0)
    };
    let columns = (0..rows.first().map_or(0, Vec::len)).map(column).collect::<Vec<_>>();

    let lines = rows.iter().filter_map(|row| {
        let (last, cells) = row.split_last()?;
        let padded = cells.iter().zip(&columns);
        let padded =
            padded.map(|(cell, width)| pad_str(cell, *width, Alignment::Left, None) + "  ");
        let line = padded.collect::<String>();
        let room =
            width.map_or(usize::MAX, |width| width.saturating_sub(measure_text_width(&line)));
        Some((line + &truncate_str(last, room.max(1), "…")).trim_end().to_owned())
    });
    lines.collect::<Vec<_>>().join("\n")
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
