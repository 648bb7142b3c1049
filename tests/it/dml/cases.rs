//! Scripts beside what they must print.
//!
//! `cases` holds what SystemDS 3.4.0 printed for local matrices. `differences` holds what fedmat
//! prints where SystemDS fails or is wrong. A line that ends in `# split` makes a matrix that is
//! also tried in random parts at three sites.

use std::fs;
use std::path::PathBuf;

use fedmat::coordinator::SessionBuilder;
use fedmat::dml::{Loader, Script, Value};
use fedmat::net::LinkStats;
use fedmat::policy::Level;
use ndarray::{Array2, s};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use super::{builder, local, printed_by, scripts};

const SPLIT: &str = "# split";
const SITES: [&str; 3] = ["north", "south", "west"];

struct Case {
    path: PathBuf,
    text: String,
}

fn cases() -> impl Iterator<Item = Case> {
    ["cases", "differences"]
        .into_iter()
        .flat_map(scripts)
        .map(|path| Case {
            text: fs::read_to_string(&path).unwrap(),
            path,
        })
}

/// Runs every case, and reports the first wrong line of each.
fn check(settings: SessionBuilder, cases: Vec<Case>) -> LinkStats {
    let session = settings.release(Level::Rows).build().unwrap();
    let mut failures = Vec::new();
    for Case { path, text } in cases {
        let expected = fs::read_to_string(path.with_extension("out")).unwrap();
        let inputs: Vec<&str> = text
            .lines()
            .filter(|line| line.contains("federated("))
            .collect();
        let failure = match Loader::default()
            .parse(&path, &text)
            .and_then(|script| printed_by(script.on(&session)))
        {
            Ok(found) if found == expected => continue,
            Ok(found) => {
                let wrong = (1..)
                    .zip(found.lines().zip(expected.lines()))
                    .find(|(_, (found, expected))| found != expected);
                wrong.map_or("the lengths differ".to_owned(), |(line, pair)| {
                    format!("line {line} (found, expected): {pair:?}")
                })
            }
            Err(error) => error.to_string(),
        };
        failures.push(format!(
            "{}: {failure}\n{}",
            path.display(),
            inputs.join("\n")
        ));
    }
    assert!(failures.is_empty(), "{}", failures.join("\n\n"));
    session.stats()
}

/// Cuts matrices into uneven and sometimes empty parts, and serves each from a site.
struct Splitter {
    random: StdRng,
    datasets: Vec<(&'static str, Array2<f64>)>,
}

impl Splitter {
    fn spans(&mut self, len: usize, parts: usize) -> Vec<(usize, usize)> {
        let mut edges: Vec<usize> = (1..parts)
            .map(|_| self.random.random_range(0..=len))
            .chain([0, len])
            .collect();
        edges.sort_unstable();
        edges.windows(2).map(|edge| (edge[0], edge[1])).collect()
    }

    /// A call of `federated` that gives `whole`.
    fn split(&mut self, whole: &Array2<f64>) -> String {
        let (row_parts, col_parts) =
            [(3, 1), (3, 1), (1, 3), (2, 2)][self.random.random_range(0..4)];
        let (rows, cols) = (
            self.spans(whole.nrows(), row_parts),
            self.spans(whole.ncols(), col_parts),
        );
        let (mut addresses, mut ranges) = (Vec::new(), Vec::new());
        for (&(top, bottom), &(left, right)) in rows
            .iter()
            .flat_map(|rows| cols.iter().map(move |cols| (rows, cols)))
        {
            let site = SITES[self.random.random_range(0..SITES.len())];
            addresses.push(format!("\"{site}/{}\"", self.datasets.len()));
            ranges.push(format!("list({top}, {left}), list({bottom}, {right})"));
            self.datasets
                .push((site, whole.slice(s![top..bottom, left..right]).to_owned()));
        }
        format!(
            "federated(addresses=list({}), ranges=list({}))",
            addresses.join(", "),
            ranges.join(", ")
        )
    }
}

fn check_split(settings: SessionBuilder, seed: u64, rounds: usize) -> LinkStats {
    let session = local();
    let mut splitter = Splitter {
        random: StdRng::seed_from_u64(seed),
        datasets: Vec::new(),
    };
    let mut federate = |line: &str| {
        let Some((name, _)) = line.split_once(" = ").filter(|_| line.ends_with(SPLIT)) else {
            return format!("{line}\n");
        };
        let [Value::Matrix(whole)] = &Script::parse(line)
            .unwrap()
            .on(&session)
            .run(&[name])
            .unwrap()[..]
        else {
            panic!("{name} is not a matrix")
        };
        format!("{name} = {}\n", splitter.split(&whole.to_array().unwrap()))
    };
    let with_matrices = (0..rounds)
        .flat_map(|_| cases())
        .filter(|case| case.text.contains(SPLIT));
    let split = with_matrices
        .map(|case| Case {
            text: case.text.lines().map(&mut federate).collect(),
            ..case
        })
        .collect();
    let datasets = splitter.datasets.into_iter().enumerate();
    check(
        datasets.fold(settings, |settings, (name, (site, part))| {
            settings.dataset(site, name.to_string(), part)
        }),
        split,
    )
}

#[test]
fn local_matrices_print_what_is_expected() {
    check(builder(), cases().collect());
}

#[test]
fn random_splits_print_the_same() {
    check_split(builder(), 1, 6);
}

#[cfg(feature = "gpu")]
#[test]
fn the_gpu_prints_the_same() {
    use fedmat::engine::{DeviceChoice, DeviceOptions};

    if crate::support::has_adapter() {
        let on_gpu = builder().device(DeviceOptions {
            choice: DeviceChoice::Gpu,
            ..DeviceOptions::default()
        });
        assert!(
            check_split(on_gpu, 2, 1)
                .sites
                .iter()
                .all(|site| site.gpu_kernels > 0)
        );
    }
}
