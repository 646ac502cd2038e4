//! Events that wait to be taken.

use std::collections::VecDeque;

use super::Call;
use crate::{ServerEvent, collections::Shrink};

#[derive(Debug, Default)]
pub(crate) struct Events(VecDeque<Event>);

/// An answer is twenty times the size of a call, and much rarer.
#[derive(Debug)]
pub(super) enum Event {
    Call(Call),
    Other(Box<ServerEvent>),
}

impl Events {
    #[inline]
    pub(crate) fn push(&mut self, event: ServerEvent) {
        self.0.push_back(match event {
            ServerEvent::Call(call) => Event::Call(call),
            other => Event::Other(other.into()),
        });
    }

    pub(crate) fn len(&self) -> usize {
        self.0.len()
    }

    pub(super) fn pop(&mut self) -> Option<Event> {
        self.0.pop_front()
    }

    pub(super) fn discard(&mut self, unwanted: impl Fn(&ServerEvent) -> bool) {
        self.0.retain(|event| !matches!(event, Event::Other(event) if unwanted(event)));
    }
}

impl Shrink for Events {
    fn shrink(&mut self) {
        self.0.shrink_to_fit();
    }
}
