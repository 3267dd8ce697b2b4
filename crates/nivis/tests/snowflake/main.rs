//! Snowflake generators through the library, on real SQLite files.

mod clocks;
mod config;
mod hot_path;
mod outages;
mod panics;
mod rig;
mod workers;
