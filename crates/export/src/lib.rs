//! HTML reports, viewers' formats and Parquet from ringtrace events.
//!
//! A part of the `ringtrace` program, with no stable interface of its own.
