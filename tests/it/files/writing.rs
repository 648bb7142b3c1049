//! Where a written file goes, and what stays behind.

use std::fs;
use std::process::Command;

use crate::support::Installation;

fn run(analyst: &Installation, script: &str) -> String {
    analyst.write("s.dml", script);
    analyst.run(&["run", "s.dml"]).success()
}

#[test]
fn a_link_a_pipe_and_the_standard_output_are_written_through() {
    let analyst = Installation::new();
    let write = |path: &str| {
        run(
            &analyst,
            &format!(r#"write(matrix(7, 1, 2), "{path}", format="csv")"#),
        )
    };
    analyst.write("far/old.csv", "1\n");
    for target in ["far/old.csv", "far/new.csv"] {
        std::os::unix::fs::symlink(target, analyst.path("link.csv")).unwrap();
        write("link.csv");
        assert!(analyst.path("link.csv").is_symlink());
        assert_eq!(fs::read_to_string(analyst.path(target)).unwrap(), "7,7\n");
        fs::remove_file(analyst.path("link.csv")).unwrap();
    }
    let pipe = analyst.path("pipe");
    assert!(
        Command::new("mkfifo")
            .arg(&pipe)
            .status()
            .unwrap()
            .success()
    );
    let reading = std::thread::spawn(|| fs::read_to_string(pipe).unwrap());
    write("pipe");
    assert!(!analyst.path("pipe").is_file() && !analyst.path("pipe.mtd").exists());
    assert_eq!(reading.join().unwrap(), "7,7\n");
    std::os::unix::fs::symlink("/dev/fd/1", analyst.path("stdout")).unwrap();
    assert_eq!(write("stdout"), "7,7\n");
}

#[test]
#[cfg(target_os = "linux")]
fn a_write_that_is_killed_leaves_nothing() {
    let analyst = Installation::new();
    analyst.write(
        "s.dml",
        r#"write(rand(rows=500000, cols=20), "out/x.csv", format="csv")"#,
    );
    let mut child = analyst.command().args(["run", "s.dml"]).spawn().unwrap();
    crate::support::eventually("the file is being written", || {
        let open = fs::read_dir(format!("/proc/{}/fd", child.id()))
            .unwrap()
            .flatten();
        open.filter_map(|entry| fs::read_link(entry.path()).ok())
            .any(|file| file.starts_with(analyst.path("out")))
    });
    child.kill().unwrap();
    child.wait().unwrap();
    assert_eq!(fs::read_dir(analyst.path("out")).unwrap().count(), 0);
}

#[test]
fn text_stays_text_in_a_spreadsheet_and_on_a_terminal() {
    let analyst = Installation::new();
    let printed = run(
        &analyst,
        r#"write("=1+1,=2", "s.csv", format="csv"); print(read("s.csv"))"#,
    );
    assert_eq!(printed, "=1+1,=2\n");
    assert_eq!(
        fs::read_to_string(analyst.path("s.csv")).unwrap(),
        "\"'=1+1,=2\"\n"
    );
    analyst.write("x.csv", "\u{1b}[2Jname,n\n\u{1b}[31mred,1\n");
    let printed = run(
        &analyst,
        r#"print(toString(read("x.csv", data_type="frame", header=TRUE)))"#,
    );
    assert!(
        printed.contains("[2Jname") && !printed.contains('\u{1b}'),
        "{printed:?}"
    );
}
