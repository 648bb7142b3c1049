//! The `fedmat` command.
