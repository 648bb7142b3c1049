//! Seeded mutations of the cases: whatever the text, the answer is a result or an error that can be
//! shown.

use std::collections::BTreeSet;
use std::fs;
use std::panic::{AssertUnwindSafe, catch_unwind};

use fedmat::dml::Script;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

use super::{local, printed_by, scripts};

#[rustfmt::skip]
const SPLINTERS: &[&str] = &[
    "(", ")", "[", "]", "{", "}", ",", ":", "=", "\"", "'", "\\", "/*", "#", "$", "%", "::", "<-", "+=", "é", "\u{0}", "\n",
    "if", "else", "function", "return", "-", "!", "^", "0", "-1", "NaN", "Inf", "1e308", "9223372036854775807", "X", "TRUE",
];

#[rustfmt::skip]
const ODD: &[&str] = &[
    "0", "1", "2", "(-1)", "0.5", "NaN", "Inf", "1e18", "1e308", "5e-324", "9223372036854775807", "'a'", "'rows'", "TRUE",
    "list()", "list(1, 'a')", "matrix(0, 0, 0)", "matrix(0, 0, 1)", "matrix(0, 2, 0)", "matrix(NaN, 7, 1)",
    "matrix(Inf, 2, 2)", "matrix(1, 1, 1)", "seq(1, 7)", "frame('a', 2, 2)", "frame(list(), 0, 0)", "frame(list(), 1, 1)",
];

/// `FEDMAT_FUZZ_ROUNDS` asks for a longer search than the usual.
fn rounds() -> usize {
    std::env::var("FEDMAT_FUZZ_ROUNDS").map_or(100, |rounds| rounds.parse().unwrap())
}

/// Each case, cut into words and single symbols, with a few of them changed by `change`.
fn mutants(change: fn(&mut Vec<String>, usize, &mut StdRng)) -> impl Iterator<Item = String> {
    scripts("cases")
        .into_iter()
        .zip(0..)
        .flat_map(move |(path, seed)| {
            let chars: Vec<char> = fs::read_to_string(path).unwrap().chars().collect();
            let words: Vec<String> = chars
                .chunk_by(|a, b| a.is_alphanumeric() && b.is_alphanumeric())
                .map(String::from_iter)
                .collect();
            let mut random = StdRng::seed_from_u64(seed);
            (0..rounds()).map(move |_| {
                let mut words = words.clone();
                for _ in 0..random.random_range(1..4) {
                    let at = random.random_range(0..words.len());
                    change(&mut words, at, &mut random);
                }
                words.concat()
            })
        })
}

#[test]
fn damaged_text_never_panics_the_parser() {
    let damage =
        |words: &mut Vec<String>, at: usize, random: &mut StdRng| match random.random_range(0..4) {
            0 => words[at].clear(),
            1 => words.truncate(at + 1),
            2 => words[at] = words.choose(random).unwrap().clone(),
            _ => words.insert(at, (*SPLINTERS.choose(random).unwrap()).to_owned()),
        };
    let errors = mutants(damage).filter_map(|text| Script::parse(text).err());
    assert!(
        errors
            .inspect(|error| assert!(error.to_string().contains("--> <script>:"), "{error}"))
            .count()
            > 100
    );
}

#[test]
fn odd_values_never_panic_a_function() {
    let swap = |words: &mut Vec<String>, from: usize, random: &mut StdRng| {
        let is_value =
            |word: &&mut String| word.len() == 1 && word.starts_with(char::is_alphanumeric);
        if let Some(value) = words[from..].iter_mut().find(is_value) {
            *value = (*ODD.choose(random).unwrap()).to_owned();
        }
    };
    let session = local();
    // An odd bound or argument can make a loop or a recursion endless.
    let finite = mutants(swap).step_by(5).filter(|text| {
        !["for (", "while (x", "function"]
            .iter()
            .any(|word| text.contains(word))
    });
    let outcomes = finite
        .filter_map(|text| Script::parse(text).ok())
        .map(|script| {
            let planned = script.on(&session).explain().map(|plan| plan.to_dot());
            planned
                .and(printed_by(script.on(&session)))
                .map_err(|error| error.to_string())
        });
    assert!(outcomes.filter(Result::is_err).count() > 20);
}

#[test]
fn odd_arguments_never_panic_a_function() {
    let texts = scripts("cases")
        .into_iter()
        .map(|path| fs::read_to_string(path).unwrap())
        .collect::<String>();
    let name = |before: &str| {
        before
            .rsplit(|c: char| !c.is_alphanumeric() && c != '.')
            .next()
            .unwrap()
            .to_owned()
    };
    let names = Vec::from_iter(texts.split('(').map(name).collect::<BTreeSet<_>>());
    let (session, mut random) = (local(), StdRng::seed_from_u64(5));
    let mut call = || {
        let arguments: Vec<&str> = (0..random.random_range(1..5))
            .map(|_| *ODD.choose(&mut random).unwrap())
            .collect();
        format!(
            "print(toString({}({})))",
            names.choose(&mut random).unwrap(),
            arguments.join(", ")
        )
    };
    let panics = |text: &String| {
        let run = |script: Script| {
            (
                script.on(&session).explain().is_ok(),
                printed_by(script.on(&session)).is_ok(),
            )
        };
        catch_unwind(AssertUnwindSafe(|| Script::parse(text).map(run))).is_err()
    };
    assert_eq!(
        (0..20 * rounds())
            .map(|_| call())
            .filter(panics)
            .collect::<Vec<_>>(),
        [""; 0]
    );
}
