//! The `fedmat` command.

fn main() -> std::process::ExitCode {
    // Mesa's layer for choosing an adapter prints errors on a machine with no display, and we
    // choose our own.
    // SAFETY: no other thread exists yet.
    unsafe { std::env::set_var("NODEVICE_SELECT", "1") };
    fedmat::cli::main(std::env::args_os()).into()
}
