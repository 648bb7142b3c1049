//! `fedmat devices`, `fedmat bench`, and the device's flags.

use std::fs;

use serde_json::Value;

use crate::support::{Installation, Ran, assert_mentions, has_adapter};

fn run(installation: &Installation, line: &str) -> Ran {
    installation.run(&line.split(' ').collect::<Vec<_>>())
}

fn report(installation: &Installation, arguments: &str) -> Value {
    serde_json::from_str(&run(installation, &format!("bench {arguments} --json")).success())
        .unwrap()
}

fn list(value: &Value) -> &[Value] {
    value.as_array().unwrap()
}

#[test]
fn devices_says_what_auto_takes_and_tests_the_adapter() {
    if has_adapter() {
        let ran = run(&Installation::new(), "devices");
        assert!(!ran.stderr.contains("error"), "{}", ran.stderr);
        assert_mentions(
            ran.success(),
            &["with float64", "auto takes", "ok      cumsumprod"],
        );
    }
}

/// The Vulkan loader is pointed at a list of drivers that does not exist.
#[cfg(target_os = "linux")]
#[test]
fn with_no_adapter_auto_takes_the_cpu_and_gpu_is_an_error() {
    let here = Installation::new();
    here.write("sum.dml", "print(sum(seq(1, 4)))");
    let run = |line: &str| {
        let mut command = here.command();
        command.envs(
            ["VK_DRIVER_FILES", "VK_ICD_FILENAMES"].map(|name| (name, here.path("none.json"))),
        );
        Ran::from(command.args(line.split(' ')).output().unwrap())
    };
    assert_mentions(
        run("devices").success(),
        &["auto takes the CPU: no adapter was found"],
    );
    assert_eq!(run("run sum.dml").success(), "10.0\n");
    assert_mentions(
        run("bench --only sum --shape 9x9").success(),
        &["Only the CPU was timed", "no adapter was found"],
    );
    for command in ["devices", "run sum.dml", "bench"] {
        assert_mentions(
            run(&format!("{command} --device gpu")).failure(),
            &["no adapter was found"],
        );
    }
}

#[test]
fn a_report_never_replaces_a_script() {
    let here = Installation::new();
    here.write("job.dml", "print(1)");
    for line in [
        "bench --html job.dml",
        "bench --json job.dml",
        "run job.dml --trace job.dml",
    ] {
        assert_mentions(run(&here, line).failure(), &["would replace this script"]);
    }
    assert_eq!(run(&here, "run job.dml").success(), "1\n");
}

#[test]
fn the_flags_reach_the_gpu() {
    if !has_adapter() {
        return;
    }
    let here = Installation::new();
    here.write("third.dml", "print(sum(seq(1, 2) / 3 - seq(0, 1) * 2 / 3))");
    let third = |flags: &str| run(&here, &format!("run third.dml --device gpu {flags}"));
    assert_eq!(third("--gpu-memory 1MiB").success(), "0.3333333333333333\n");
    assert_mentions(third("--precision f32").success(), &["0.33333334"]);
    assert_mentions(third("--gpu 99").failure(), &["there is no adapter 99"]);

    here.write(
        "large.dml",
        "X = matrix(seq(1, 1197), rows=9, cols=133)\nprint(max(t(X) %*% X))",
    );
    let redone = run(&here, "run large.dml --device gpu --gpu-memory 20kB");
    assert_mentions(
        &redone.stderr,
        &["the GPU is out of memory; the work is redone on the CPU"],
    );
    assert_eq!(redone.success(), "5041365.0\n");
}

#[test]
fn bench_checks_every_case_on_both_devices() {
    if !has_adapter() {
        return;
    }
    let report = report(&Installation::new(), "--device gpu --shape 203x9");
    assert!(list(&report["series"]).len() > 25);
    for series in list(&report["series"]) {
        let [cpu, adapter] = list(&series["points"][0]["timings"]) else {
            panic!("{series}")
        };
        assert!(
            cpu["gpu_kernels"] == 0 && adapter["gpu_kernels"] != 0,
            "{series}"
        );
        assert!(
            cpu["upload_seconds"].is_null() && adapter["upload_seconds"].is_f64(),
            "{series}"
        );
    }
    let is_labelled = list(&report["warnings"])
        .iter()
        .any(|line| line.to_string().contains("software adapter"));
    assert_eq!(is_labelled, report["devices"][1]["kind"] == "software");
}

#[test]
fn bench_writes_a_page_that_fetches_nothing() {
    let here = Installation::new();
    let table = run(
        &here,
        "bench --device cpu --only scans --shape 50x3,100x3 --html --title <b>",
    )
    .success();
    assert_mentions(table, &["cummin", "100 x 3", "GB/s", "roofline"]);
    let page = fs::read_to_string(here.path("fedmat-bench.html")).unwrap();
    assert_mentions(&page, &["<h1>&lt;b&gt;</h1>"]);
    assert_eq!(page.matches("<svg").count(), 5);
    assert!(
        ["<script", "src=", "href=", "url("]
            .iter()
            .all(|word| !page.contains(word))
    );
}

#[test]
fn bench_refuses_bad_arguments_before_it_measures() {
    let here = Installation::new();
    for (arguments, cause) in [
        ("--shape 10", "two whole numbers"),
        ("--shape 0x3", "two whole numbers"),
        ("--shape 99999999999x99999999999", "GB of memory"),
        ("--only tsm", "tsmm"),
        ("--only lloyd --shape 5x5", "at least 200 x 7"),
        ("--html absent/page.html", "cannot write absent/page.html"),
    ] {
        assert_mentions(
            run(&here, &format!("bench {arguments}")).failure(),
            &[cause],
        );
    }
}

#[test]
fn bench_times_a_script_on_both_devices_and_compares_its_results() {
    if !has_adapter() {
        return;
    }
    let here = Installation::new();
    here.write(
        "a/X.csv",
        String::from_iter((0..300).map(|row| format!("{row},{}\n", row % 7))),
    );
    here.write("job.dml", "X = federated(addresses=list('a/X.csv'))\nG = t(X) %*% X * $k\nprint(sum(G))\nstamp = time()");
    let found = report(&here, "job.dml --site a=a --nvargs k=2 --html");
    let [cpu, adapter] = list(&found["runs"]) else {
        panic!("{found}")
    };
    let on_gpu = |run: &Value| {
        list(&run["lines"])
            .iter()
            .any(|line| line["place"] == "job.dml:2" && line["on_gpu"] == true)
    };
    assert!(!on_gpu(cpu) && on_gpu(adapter), "{found}");
    assert!(cpu["upload_seconds"] == 0.0 && adapter["upload_seconds"].as_f64() > Some(0.0));
    assert_eq!(found["agreement"]["compared"], 3);
    assert_eq!(list(&found["agreement"]["varying"]), ["`stamp`"]);
    assert_mentions(
        fs::read_to_string(here.path("fedmat-bench.html")).unwrap(),
        &["job.dml:2", "The upload takes"],
    );

    here.write(
        "fine.dml",
        "X = matrix(1 + 1e-9, rows=300, cols=300)\nlost = sum(X - 1) * 1e9",
    );
    assert_mentions(
        run(&here, "bench fine.dml --precision f32").failure(),
        &["disagrees with the CPU on `lost`"],
    );
    assert_mentions(
        run(
            &here,
            "bench job.dml --site a=a --nvargs k=2 --release private",
        )
        .failure(),
        &["site `a`", "budget"],
    );
}

#[test]
fn bench_sets_two_reports_side_by_side() {
    let here = Installation::new();
    let mut saved = report(&here, "--device cpu --only sum --shape 50x3,100x3");
    for (file, seconds) in [("a.json", 0.006), ("b.json", 0.002)] {
        for point in saved["series"][0]["points"].as_array_mut().unwrap() {
            point["timings"][0]["seconds"] = seconds.into();
        }
        saved["devices"][0]["name"] = "<script>".into();
        saved["series"][0]["case"] = "<script>".into();
        here.write(file, saved.to_string());
    }
    let table = run(&here, "bench --compare a.json b.json --html").success();
    assert_mentions(
        table,
        &[
            "B CPU has 3.00x the speed of A CPU",
            "2 measurements",
            "100 x 3",
        ],
    );
    let page = fs::read_to_string(here.path("fedmat-bench.html")).unwrap();
    assert!(page.contains("<svg") && !page.contains("<script"));

    here.write(
        "old.json",
        include_str!("worker/version1/reports/bench.json"),
    );
    assert_mentions(
        run(&here, "bench --compare old.json old.json").success(),
        &["1.00x"],
    );
    here.write("new.json", r#"{"version": 2}"#);
    assert_mentions(
        run(&here, "bench --compare a.json new.json").failure(),
        &["new.json", "version 2"],
    );
    assert_mentions(
        run(&here, "bench --compare a.json old.json").failure(),
        &["no case at the same shape"],
    );
}
