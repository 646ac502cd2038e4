//! Fixtures shared by the reference server and the tests.
