//! The Skills extension.
