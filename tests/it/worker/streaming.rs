//! Folders of parts, and data that does not fit in a worker's memory.

use fedmat::io::{self, ReadOptions, Table, WriteOptions};
use fedmat::matrix::{Axis, Block, Dense, Pool, Rect, Shape};
use fedmat::net::{FailureKind, Fragment, Identity, Input};
use fedmat::ops::{Binary, Guarded, Number, Op, Over, Program, Reduction};

use super::client::{Client, SUM, failure};
use crate::support::{Installation, WorkerProcess, assert_mentions};

const ROWS: usize = 40_000;
/// The numbers take 3.2 MB.
const TIGHT: &str = "2MiB";

fn save(site: &Installation, path: &str, table: &Table) {
    site.write(path, "");
    io::write(
        site.path(path),
        table,
        &WriteOptions::default(),
        &Pool::default(),
    )
    .unwrap();
}

/// The same ten columns as `x.npy`, `x.parquet`, and the folders `parquet` and `csv`. The table
/// `people` has text, dates and gaps.
fn site() -> Installation {
    let site = Installation::new();
    let cell = |at: usize| (at * at % 1009 + at % 7 * 100) as f64 / 64.0;
    let x = Dense::new(
        Shape::new(ROWS, 10),
        Vec::from_iter((0..ROWS * 10).map(cell)),
    );
    save(&site, "data/x.npy", &x.clone().into());
    save(&site, "data/x.parquet", &x.clone().into());
    for part in 0..16 {
        let rows = x.slice(Rect::new(part * 2500..(part + 1) * 2500, 0..10));
        for format in ["parquet", "csv"] {
            save(
                &site,
                &format!("data/{format}/part-{part}.{format}"),
                &rows.clone().into(),
            );
        }
        let line = |row: usize| {
            let bmi = if row % 50 == 7 {
                String::new()
            } else {
                cell(row).to_string()
            };
            let (arm, day) = (["a", "b", "c"][row * 7 % 11 % 3], 10 + row % 19);
            format!(
                "{},{bmi},{arm},2020-03-{day},{}\n",
                u8::from(cell(3 * row) > 12.0),
                cell(5 * row)
            )
        };
        let lines = String::from_iter((part * 10_000..(part + 1) * 10_000).map(line));
        site.write("draft.csv", format!("ill,bmi,arm,came,age\n{lines}"));
        let table = io::read(
            site.path("draft.csv"),
            &ReadOptions::frame(),
            &Pool::default(),
        )
        .unwrap();
        save(
            &site,
            &format!("data/people/year={}/part-{part}.parquet", 2020 + part / 8),
            &table,
        );
    }
    site.write("data/parquet/_SUCCESS", "");
    site.write("data/parquet/.part-0.parquet.crc", "?");
    site
}

fn serve(site: &Installation, args: &[&str]) -> (WorkerProcess, Installation) {
    let analyst = Installation::new();
    let mut command = site.command();
    command.args([
        "worker",
        "--log-format=json",
        "--listen=127.0.0.1:0",
        "--metrics=127.0.0.1:0",
        "--data=data",
    ]);
    command.arg(format!("--allow={}", analyst.id())).args(args);
    let worker = site.serve(command);
    analyst.home().add_site(&worker.site("north")).unwrap();
    (worker, analyst)
}

fn run(analyst: &Installation, dataset: &str, text: &str) -> crate::support::Ran {
    analyst.write(
        "s.dml",
        format!("X = federated(addresses=list('north/{dataset}'))\n{text}"),
    );
    analyst.run(&["run", "s.dml", "--device=cpu"])
}

#[track_caller]
fn assert_same_figures(found: &str, expected: &str) {
    let words =
        |text| Vec::from_iter(str::split(text, [' ', '\n', ',']).filter(|word| !word.is_empty()));
    let (found, expected) = (words(found), words(expected));
    let agrees = |(a, b): (&&str, &&str)| match (a.parse::<f64>(), b.parse::<f64>()) {
        (Ok(a), Ok(b)) => (a - b).abs() <= 1e-8 * b.abs().max(1.0),
        _ => a == b,
    };
    assert!(
        found.len() == expected.len() && found.iter().zip(&expected).all(agrees),
        "{found:?}\nis not\n{expected:?}"
    );
}

const JOB: &str = "show = function(Matrix[Double] M) { print(toString(M, decimal=10)) }
    Z = (X - colMeans(X)) / colSds(X); show(t(Z) %*% Z); show(colMaxs(X)); show(qrFactor(X[, 2:4]))
    kept = exp(Z[, 3]); if (sum(kept) > 0) show(t(cbind(X, matrix(1, nrow(X), 1))) %*% kept)
    show(colSums(removeEmpty(target=X, margin='rows', select=X[, 1] > 9) ^ 2))
    show(table(1 + (X[, 1] > 9), 1 + (X[, 2] > 9), 2, 2))
    show(aggregate(target=X[, 2], groups=1 + (X[, 1] > 9), fn='sum', ngroups=2))
    Z[, 2] = X[, 5]; show(colSums(Z * rowSums(X)))
    show(lm(X[, 2:10], X[, 1], icpt=1, verbose=FALSE))
    show(glm(X[, 2:4], X[, 1] > 12, dfam=2, link=2, icpt=1, verbose=FALSE))
    [scores, C] = pca(X, 2); show(colVars(scores))";
const ROW_JOB: &str =
    "show(X[20001:20003, 2:4]); show(colSums(rbind(X, 2 * X[7:30000, ]))); print(median(X[, 2]))";

#[test]
fn streamed_data_gives_the_results_of_data_in_memory() {
    let site = site();
    let both = format!("{JOB}\n{ROW_JOB}");
    let (_roomy, analyst) = serve(&site, &["--device=cpu", "--release=rows"]);
    let expected = run(&analyst, "x.npy", &both).success();
    for dataset in ["parquet", "csv"] {
        assert_same_figures(&run(&analyst, dataset, &both).success(), &expected);
    }
    let (_tight, analyst) = serve(
        &site,
        &["--device=cpu", "--release=rows", "--memory", TIGHT],
    );
    assert_same_figures(&run(&analyst, "x.npy", &both).success(), &expected);
    assert_mentions(
        run(&analyst, "x.npy", "print(sum(cumsum(X)))").failure(),
        &["`cumsum`", "--memory"],
    );

    let (_guarded, analyst) = serve(
        &site,
        &["--device=cpu", "--release=summaries", "--memory", TIGHT],
    );
    let short = JOB.split("kept =").next().unwrap();
    let start = String::from_iter(expected.lines().take(16).map(|line| format!("{line}\n")));
    for dataset in ["x.parquet", "parquet", "csv"] {
        assert_same_figures(&run(&analyst, dataset, short).success(), &start);
    }
    assert_mentions(
        run(
            &analyst,
            "x.npy",
            "print(sum(exp(X * (rowSums(X) == 0))) + prod(X))",
        )
        .failure(),
        &["rule 2"],
    );
}

#[test]
fn models_and_summaries_of_a_streamed_table_are_those_in_memory() {
    let site = site();
    let commands: [&[&str]; 3] = [
        &[
            "glm",
            "ill ~ bmi + arm + factor(year) + came",
            "--family=binomial",
        ],
        &["describe", "bmi", "age", "--subset=arm != 'c'"],
        &["table", "arm", "year"],
    ];
    let [roomy, tight] = ["1GiB", "6MiB"].map(|memory| {
        let (_worker, analyst) = serve(
            &site,
            &["--device=cpu", "--release=summaries", "--memory", memory],
        );
        let listed = analyst.run(&["datasets", "north/people"]).success();
        assert_mentions(listed, &["160000 x 6", "dates", "year"]);
        commands.map(|args| {
            analyst
                .run(&[args, &["--data=people", "--json"]].concat())
                .success()
        })
    });
    assert_same_figures(&tight.concat(), &roomy.concat());
}

#[cfg(feature = "gpu")]
#[test]
fn panels_run_on_the_gpu() {
    if !crate::support::has_adapter() {
        return;
    }
    let site = Installation::new();
    let cells = Vec::from_iter((0..12_000_000).map(|at| f64::from(at % 13)));
    save(
        &site,
        "data/x.npy",
        &Dense::new(Shape::new(3_000_000, 4), cells).into(),
    );
    let text = "print(toString(t(X) %*% (X + 1)))";
    let (worker, analyst) = serve(&site, &["--device=gpu", "--release=rows", "--memory=80MiB"]);
    let found = run(&analyst, "x.npy", text).success();
    assert!(worker.metric("gpu_kernels_total") > 50);
    let (_worker, analyst) = serve(&site, &["--device=cpu", "--release=rows"]);
    assert_eq!(found, run(&analyst, "x.npy", text).success());
}

#[test]
fn miscounted_filters_endless_ones_and_a_changed_file_are_errors() {
    let (site, analyst) = (site(), Identity::generate());
    let worker = site.worker(&[
        "--data=data",
        "--memory",
        TIGHT,
        "--release=rows",
        "--allow",
        &analyst.id().to_string(),
    ]);
    let client = Client::new(&analyst, worker.site("north"));
    let x = client.open("x.npy").unwrap();
    let mut program = Program::new(1);
    let mask = program.push(Op::Reduce(Reduction::Sum, Over::Cols), [0]);
    let first = program.push(Op::Filter { rows: 20 }, [0, mask]);
    let fetch = vec![program.push(SUM, [first])];
    let inputs = vec![Input::Held(x)];
    let miscounted = client.run(Fragment {
        inputs,
        program,
        fetch,
        ..Fragment::default()
    });
    assert_mentions(
        failure(FailureKind::Compute, miscounted),
        &["number of rows"],
    );

    // Each level doubles the sweeps that would be open at once.
    let mut program = Program::new(1);
    let nested = (0..60).fold(0, |x, _| {
        let mask = program.push(Op::Reduce(Reduction::Sum, Over::Cols), [x]);
        let twins = [0, 1].map(|_| program.push(Op::Filter { rows: ROWS }, [x, mask]));
        program.push(Op::Binary(Binary::Add), twins)
    });
    let (inputs, fetch) = (vec![Input::Held(x)], vec![program.push(SUM, [nested])]);
    failure(
        FailureKind::Limit,
        client.run(Fragment {
            inputs,
            program,
            fetch,
            ..Fragment::default()
        }),
    );

    let ones = Block::from(Dense::new(Shape::new(ROWS, 10), vec![1.0; ROWS * 10]));
    save(&site, "data/x.npy", &ones.into());
    assert_mentions(
        failure(FailureKind::Dataset, client.fetch(x, &[SUM])),
        &["x.npy", "changed"],
    );
    assert_eq!(client.total("x.npy").unwrap(), 400_000.0);
}

#[test]
fn parts_line_up_by_name_and_odd_ones_are_named() {
    let analyst = Installation::new();
    for (path, text) in [
        ("k=a%20b/part-9.csv", "x,y\n1,u\n"),
        ("k=a%20b/part-10.csv", "Y,X\nv,2\n"),
        ("k=c/part-0.csv", "x,y\n3,w\n"),
        ("k=c/part-1.csv", ""),
    ] {
        analyst.write(&format!("t/{path}"), text);
    }
    analyst.write(
        "s.dml",
        "write(read('t', data_type='frame'), 'out.csv', format='csv', header=TRUE)",
    );
    analyst.run(&["run", "s.dml"]).success();
    assert_eq!(
        std::fs::read_to_string(analyst.path("out.csv")).unwrap(),
        "x,y,k\n1,u,a b\n2,v,a b\n3,w,c\n"
    );
    for (text, cause) in [
        ("x,z\n3,u\n", "other columns"),
        ("x,y\n01,u\n", "another kind"),
    ] {
        analyst.write("t/k=c/part-1.csv", text);
        assert_mentions(
            analyst.run(&["run", "s.dml"]).failure(),
            &["part-1.csv", cause],
        );
    }
}

#[test]
fn a_folder_gives_no_more_than_its_parts_and_is_the_same_records() {
    let (site, analyst) = (Installation::new(), Identity::generate());
    for part in 0..2 {
        let lines = String::from_iter((0..20).map(|row| format!("{row},{part}\n")));
        site.write(&format!("data/t/part-{part}.csv"), format!("a,b\n{lines}"));
    }
    let id = analyst.id();
    let grant = format!("[[grant]]\nanalyst = '{id}'\ndataset = 't/part-1.csv'\nhide = ['b']");
    site.write(
        "site.toml",
        format!("data = 'data'\nallow = ['{id}']\nrelease = 'rows'\n{grant}"),
    );
    let worker = site.plain_worker(&["--config=site.toml"]);
    let client = Client::new(&analyst, worker.site("north"));
    assert_eq!(client.list().unwrap(), ["t"]);
    let (whole, opened) = client.open_with("t", ReadOptions::default()).unwrap();
    assert_eq!(
        (opened.level, opened.schema.shape),
        (fedmat::Level::Private, Shape::new(40, 1))
    );

    let mut program = Program::new(2);
    let stacked = program.push(Op::Bind(Axis::Rows), [0, 1]);
    let noisy = Op::Guarded(Guarded::NoisySum {
        bound: Number(1.0),
        cost: 1000,
        draw: 0,
    });
    let fetch = vec![program.push(noisy, [stacked])];
    let inputs = Vec::from([whole, client.open("t/part-1.csv").unwrap()].map(Input::Held));
    failure(
        FailureKind::Refused,
        client.run(Fragment {
            inputs,
            program,
            fetch,
            ..Fragment::default()
        }),
    );
}
