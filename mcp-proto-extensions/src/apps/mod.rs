//! The Apps extension.
