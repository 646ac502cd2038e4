pub use self::{
    exchanges::{Exchange, Exchanges, Head, StreamOptions},
    gate::Gate,
    refusal::Refusal,
    route::{Purpose, Route},
};

mod accept;
mod exchanges;
mod gate;
mod history;
mod origins;
mod refusal;
mod route;
mod stream;
