//! The `fedmat` command.

fn main() -> std::process::ExitCode {
    fedmat::cli::main(std::env::args_os()).into()
}
