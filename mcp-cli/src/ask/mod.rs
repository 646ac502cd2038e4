//! Answers a server's questions: from the command line, or else from the person at the terminal.

use std::{
    collections::VecDeque,
    sync::{Arc, Mutex},
};

use mcp_tokio::{
    Asker, ClientBuilder, Error, JsonObject, RpcError,
    types::{CreateMessage, Elicit, ElicitMode, ElicitResult},
};

use self::dialog::Terminal;
use crate::{
    cli::Options,
    output::{screen, text::one_line},
};

mod dialog;
mod field;
mod form;
mod sample;
mod visit;

pub(crate) struct Answers {
    forms: Mutex<VecDeque<JsonObject>>,
    sample: Option<String>,
    terminal: Option<Terminal>,
}

impl Answers {
    pub(crate) fn new(options: &Options) -> Arc<Self> {
        Arc::new(Self {
            forms: Mutex::new(options.answers.clone().into()),
            sample: options.sample_text.clone(),
            terminal: Terminal::find(),
        })
    }

    /// Gives `client` its callbacks.
    pub(crate) fn add_to(self: &Arc<Self>, client: ClientBuilder) -> ClientBuilder {
        let (forms, urls, samples) = (self.clone(), self.clone(), self.clone());
        client
            .on_form(move |asker, question| forms.clone().elicit(asker, question))
            .on_url(move |asker, question| urls.clone().elicit(asker, question))
            .on_sample(move |asker, request| samples.clone().sample(asker, request))
    }

    /// Whoever gave an answer expected a question, and the server may have acted without asking.
    pub(crate) fn note_unused(&self) {
        let unused = self.forms.lock().map_or(0, |forms| forms.len());
        if unused > 0 {
            screen::note(format!(
                "mcpctl: {unused} --answer left over: the server showed no form for it"
            ));
        }
    }

    async fn elicit(self: Arc<Self>, asker: Asker, ask: Elicit) -> Result<ElicitResult, Error> {
        let (server, message) = (name(&asker), one_line(&ask.message));
        if let ElicitMode::Form(_) = ask.mode
            && let Some(content) = self.next_form()
        {
            return Ok(ElicitResult::accept(content));
        }
        let answer = match (&ask.mode, &self.terminal) {
            (ElicitMode::Form(form), Some(terminal)) => {
                let mut dialog = terminal.open(&format!("{server} asks"), &ask.message).await;
                form::fill(&mut dialog, form).await.map(ElicitResult::accept)
            }
            (ElicitMode::Url { url, .. }, Some(terminal)) => {
                let url = visit::web_address(url)?;
                let title = format!("{server} asks you to visit a page");
                let mut dialog = terminal.open(&title, &ask.message).await;
                let visit = visit::offer(&mut dialog, url, asker.server().revision);
                visit.await.map(|()| ElicitResult::consent())
            }
            (ElicitMode::Url { url, .. }, None) => {
                let url = one_line(url);
                screen::note(format!("{server}: declined to visit {url}, for want of a terminal"));
                Ok(ElicitResult::decline())
            }
            _ => {
                screen::note(format!("{server}: declined, for want of an --answer: {message}"));
                Ok(ElicitResult::decline())
            }
        };
        Ok(answer.unwrap_or_else(ElicitResult::new))
    }

    async fn sample(self: Arc<Self>, asker: Asker, ask: CreateMessage) -> Result<String, Error> {
        let server = name(&asker);
        let text = match (&self.sample, &self.terminal) {
            (Some(text), _) => Some(text.clone()),
            (None, Some(terminal)) => {
                let title = format!("{server} asks for a model's reply");
                let mut dialog = terminal.open(&title, &sample::transcript(&ask)).await;
                sample::reply(&mut dialog).await.ok()
            }
            (None, None) => {
                screen::note(format!("{server}: refused to sample, for want of --sample-text"));
                None
            }
        };
        Ok(text.ok_or_else(RpcError::user_rejected)?)
    }

    fn next_form(&self) -> Option<JsonObject> {
        self.forms.lock().ok()?.pop_front()
    }
}

/// Our name for the server, since nothing verifies its own.
fn name(asker: &Asker) -> &str {
    asker.name().unwrap_or("the server")
}
