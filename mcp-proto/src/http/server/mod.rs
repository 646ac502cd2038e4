pub use self::{
    exchanges::{Exchange, Exchanges, Head, StreamOptions},
    gate::{Gate, Route},
    refusal::Refusal,
};

mod accept;
mod exchanges;
mod gate;
mod history;
mod origins;
mod refusal;
