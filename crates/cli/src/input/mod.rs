//! Opens traces for the commands that read them.
