//! Functions that ship with fedmat beyond the language's own: those written in DML, and the natives they stand on.

use super::builtins::Builtin;

/// A function's name, and the text of a file that defines it as `NAME`, `m_NAME`, `f_NAME` or `s_NAME`.
/// A file is parsed only when a script uses it, and several names may share one.
pub const SOURCES: &[(&str, &str)] = &[];

/// Functions written in Rust. `--builtins` overrides them, as it does those in [`SOURCES`].
pub const NATIVES: &[Builtin] = &[];
