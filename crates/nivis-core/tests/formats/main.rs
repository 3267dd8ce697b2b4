//! Layouts and decoding.

mod decode;
mod layout;
mod scan;
