//! One question at a time, a line at a time.
//!
//! The terminal's mode is never changed. So Ctrl-C stays a signal, and a dialog can be dropped at
//! any point with nothing to restore.

use std::io::{self, IsTerminal};

use console::Style;
use futures_util::FutureExt;
use mcp_tokio::types::ElicitAction;
use tokio::{
    io::{AsyncBufReadExt, BufReader, Split, Stdin},
    sync::{Mutex, MutexGuard},
};

use crate::output::screen::Floor;

/// An answer, unless the person declined or cancelled.
pub(super) type Answered<T> = Result<T, ElicitAction>;

type Lines = Split<BufReader<Stdin>>;

pub(super) struct Terminal(Mutex<Lines>);

impl Terminal {
    pub(super) fn find() -> Option<Self> {
        let attended = io::stdin().is_terminal() && io::stderr().is_terminal();
        attended.then(|| Self(Mutex::new(BufReader::new(tokio::io::stdin()).split(b'\n'))))
    }

    /// Waits for the questions that came earlier, and then shows this one.
    pub(super) async fn open(&self, title: &str, message: &str) -> Dialog<'_> {
        let mut lines = self.0.lock().await;
        // What was typed before a question was shown is no answer to it.
        discard_typing();
        while let Some(Ok(Some(_))) = lines.next_segment().now_or_never() {}

        let dialog = Dialog { floor: Floor::take(), lines, at_prompt: false };
        dialog.heading(&format!("{title}:"));
        dialog.quote(message);
        dialog
    }
}

pub(super) struct Dialog<'a> {
    floor: Floor,
    lines: MutexGuard<'a, Lines>,
    at_prompt: bool,
}

impl Dialog<'_> {
    pub(super) fn heading(&self, text: &str) {
        self.say("");
        self.styled(Style::new().bold(), text);
    }

    /// Sets the server's words apart, so that they cannot pass for ours.
    pub(super) fn quote(&self, text: &str) {
        text.lines().for_each(|line| self.say(&format!("│ {line}")));
    }

    pub(super) fn say(&self, text: &str) {
        self.styled(Style::new(), text);
    }

    pub(super) fn hint(&self, text: &str) {
        self.styled(Style::new().dim(), text);
    }

    pub(super) fn warn(&self, text: &str) {
        self.styled(Style::new().yellow(), text);
    }

    /// Asks until `read` accepts a line.
    pub(super) async fn ask<T>(
        &mut self,
        prompt: &str,
        read: impl Fn(&str) -> Result<T, String>,
    ) -> Answered<T> {
        loop {
            let line = self.line(prompt).await?;
            match line.trim() {
                ":decline" => return Err(ElicitAction::Decline),
                ":cancel" => return Err(ElicitAction::Cancel),
                _ if line.contains('\x1b') => self.warn("Cursor keys do not work here."),
                _ => match read(line.trim_end()) {
                    Ok(answer) => return Ok(answer),
                    Err(problem) => self.warn(&problem),
                },
            }
        }
    }

    /// Asks for one of our own choices, which always include declining and cancelling.
    pub(super) async fn choose<T>(
        &mut self,
        choices: &str,
        read: impl Fn(&str) -> Option<T>,
    ) -> Answered<T> {
        let read = |line: &str| match &*line.trim().to_lowercase() {
            "d" | "decline" | "n" | "no" => Ok(Err(ElicitAction::Decline)),
            "c" | "cancel" => Ok(Err(ElicitAction::Cancel)),
            word => read(word).map(Ok).ok_or_else(|| "Type one of the choices.".into()),
        };
        self.ask(&format!("{choices}, [d]ecline or [c]ancel"), read).await?
    }

    async fn line(&mut self, prompt: &str) -> Answered<String> {
        self.floor.write(Style::new().cyan(), &format!("{prompt}> "));
        self.at_prompt = true;
        let line = self.lines.next_segment().await;
        self.at_prompt = false;
        let Ok(Some(line)) = line else {
            // Ctrl-D, which leaves the cursor on the prompt's line.
            self.say("");
            return Err(ElicitAction::Cancel);
        };
        Ok(String::from_utf8_lossy(&line).into_owned())
    }

    fn styled(&self, style: Style, text: &str) {
        self.floor.write(style, text);
        self.floor.write(Style::new(), "\n");
    }
}

impl Drop for Dialog<'_> {
    fn drop(&mut self) {
        // Half an answer, or the rest of a paste, would go to the shell.
        discard_typing();
        self.say("");
        if self.at_prompt {
            self.warn("The question was withdrawn.");
        }
    }
}

fn discard_typing() {
    #[cfg(unix)]
    let _ = rustix::termios::tcflush(io::stdin(), rustix::termios::QueueSelector::IFlush);
}
