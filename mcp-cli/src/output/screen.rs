//! Standard error, which notes, the progress bar and questions share.

use std::{
    io::{self, Write},
    sync::{Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use console::Style;
use indicatif::{ProgressBar, ProgressStyle};
use mcp_tokio::types::Progress;

use super::text::{one_line, printable};

const SPINNER: &str = "{spinner} {elapsed} {wide_msg}";
const BAR: &str = "{spinner} {elapsed} {bar:30} {percent:>3}% {wide_msg}";
const STEPS: u64 = 1000;
const TICK: Duration = Duration::from_millis(100);
/// How many notes wait for a question to end. Any more interrupt it.
const MAX_HELD: usize = 1000;

static SCREEN: Mutex<Screen> = Mutex::new(Screen { bar: None, held: None });

struct Screen {
    /// It draws nothing unless standard error is a terminal.
    bar: Option<ProgressBar>,
    /// The notes that wait, while a question has the floor.
    held: Option<Vec<String>>,
}

/// Writes a line of its own.
pub(crate) fn note(text: impl AsRef<str>) {
    let line = printable(text.as_ref()) + "\n";
    match &mut *screen() {
        Screen { held: Some(held), .. } if held.len() < MAX_HELD => held.push(line),
        Screen { bar: Some(bar), .. } => bar.suspend(|| write(&line)),
        _ => write(&line),
    }
}

/// Shows that work is under way, until it is dropped.
pub(crate) struct Spinner(());

impl Spinner {
    pub(crate) fn show() -> Self {
        let bar = ProgressBar::new(STEPS).with_style(style(SPINNER));
        bar.enable_steady_tick(TICK);
        screen().bar = Some(bar);
        Self(())
    }
}

impl Drop for Spinner {
    fn drop(&mut self) {
        screen().bar.take().inspect(|bar| bar.finish_and_clear());
    }
}

/// Turns the spinner into a bar, if the total is known.
pub(crate) fn progress(Progress { progress, total, message, .. }: Progress) {
    let Some(bar) = &screen().bar else { return };
    let total = total.filter(|total| *total > 0.0);
    let message = message.unwrap_or_else(|| match total {
        Some(total) => format!("{progress} of {total}"),
        None => format!("{progress} done"),
    });
    bar.set_style(style(if total.is_some() { BAR } else { SPINNER }));
    bar.set_position(total.map_or(0, |total| (progress / total * STEPS as f64) as u64));
    bar.set_message(one_line(&message));
}

/// The right to write a question. The bar is hidden and notes wait until this is dropped.
pub(crate) struct Floor(());

impl Floor {
    pub(crate) fn take() -> Self {
        let mut screen = screen();
        screen.held = Some(Vec::new());
        if let Some(bar) = &screen.bar {
            bar.finish_and_clear();
        }
        Self(())
    }

    pub(crate) fn write(&self, style: Style, text: &str) {
        write(&style.for_stderr().apply_to(printable(text)).to_string());
    }
}

impl Drop for Floor {
    fn drop(&mut self) {
        let mut screen = screen();
        write(&screen.held.take().unwrap_or_default().concat());
        if let Some(bar) = &screen.bar {
            bar.set_style(style(SPINNER));
            bar.set_message("");
            bar.reset();
            bar.enable_steady_tick(TICK);
        }
    }
}

fn screen() -> MutexGuard<'static, Screen> {
    SCREEN.lock().unwrap_or_else(PoisonError::into_inner)
}

fn style(template: &str) -> ProgressStyle {
    ProgressStyle::with_template(template).expect("the templates are valid")
}

/// There is nowhere to report a failure, and `eprint!` would panic.
fn write(text: &str) {
    _ = io::stderr().write_all(text.as_bytes());
}
