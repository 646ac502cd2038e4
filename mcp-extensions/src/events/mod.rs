//! The Events extension.
