//! Seeded property tests: whatever is done to a file, reading it ends without a panic and within
//! its means.

use fedmat::io::{self, Problem, ReadError, ReadOptions, Table};
use fedmat::matrix::Pool;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::{Config, RngSeed};

use super::{cells, folder, gzip, npy, read};

/// Room for the most empty rows that a small file may claim, and little else.
const MEANS: usize = 72 << 20;
const MARKET: &str = "%%MatrixMarket matrix coordinate real symmetric\n";

fn read_within_means(bytes: &[u8], frame: bool) -> Result<Table, ReadError> {
    let options = ReadOptions {
        frame,
        ..ReadOptions::default()
    };
    io::read(
        folder(&[("x", bytes)]).path().join("x"),
        &options,
        &Pool::with_limit(MEANS),
    )
}

fn binary_samples() -> Vec<Vec<u8>> {
    vec![
        npy("'<i2'", true, "(2, 3)", &[1; 12]),
        gzip(b"a,b\n1,2\n3,4\n"),
        include_bytes!("column_types.parquet").to_vec(),
    ]
}

fn samples() -> Vec<Vec<u8>> {
    let market = format!("{MARKET}3 3 2\n2 1 0.5\n3 3 1e3\n");
    let texts = [
        "\u{feff}Title\r\n\"\",a,\"b \"\"c\"\"\",\r\n1,2.5,\"x\ny\",\r\n2,NA,é,\r\n",
        "a;b\n1,5;2\n3;1.234,5\n",
        &market,
        "%%MatrixMarket matrix array real skew-symmetric\n3 3\n1\n2\n3\n",
        "1 1:0.5 30:2\n-1 2:1\n",
        "1 1 0.5\n20 30 4\n",
    ];
    texts
        .iter()
        .map(|text| text.as_bytes().to_vec())
        .chain(binary_samples())
        .collect()
}

fn seeded(cases: u32) -> Config {
    Config {
        cases,
        rng_seed: RngSeed::Fixed(4),
        failure_persistence: None,
        ..Config::default()
    }
}

proptest! {
    #![proptest_config(seeded(3000))]

    #[test]
    fn damage_causes_no_panic_and_no_large_allocation(
        mut bytes in select(samples()),
        edits in prop::collection::vec((any::<Index>(), any::<u8>() , 0..5u8), 1..4),
        frame: bool,
    ) {
        for (at, byte, kind) in edits {
            let at = at.index(bytes.len() + 1);
            let telling = b"\",;\t \n\r:-.09"[usize::from(byte) % 12];
            match kind {
                0 => bytes.truncate(at),
                1 => bytes.insert(at, telling),
                2 => drop(bytes.splice(at..at, *b"99999999")),
                _ if at == bytes.len() => {}
                3 => bytes[at] = byte,
                _ => drop(bytes.remove(at)),
            }
        }
        if let Err(error) = read_within_means(&bytes, frame) {
            prop_assert!(!matches!(error.problem(), Problem::Memory(_)), "{error}");
        }
    }
}

proptest! {
    #![proptest_config(seeded(300))]

    #[test]
    fn a_truncated_binary_file_is_an_error(bytes in select(binary_samples()), end: Index) {
        let end = 6 + end.index(bytes.len() - 6);
        prop_assert!(read_within_means(&bytes[..end], true).is_err());
    }

    #[test]
    fn any_table_survives_any_dialect(
        rows in prop::collection::vec((-1e6..1e6f64, "[a-h][a-h ,;\"\n\té]{0,6}[a-h]"), 1..8),
        separator in select(vec![",", ";", "\t", "; "]),
        newline in select(vec!["\n", "\r\n", "\n\n"]),
        decimal in select(vec![".", ","]),
    ) {
        let quoted = |cell: &str| format!("\"{}\"", cell.replace('"', "\"\""));
        let record = |(number, text): &(f64, String)| {
            format!("{}{separator}{}{newline}", quoted(&number.to_string().replace('.', decimal)), quoted(text))
        };
        let text = format!("n{separator}text{newline}{}", rows.iter().map(record).collect::<String>());
        let expected: Vec<String> = rows.iter().map(|(number, text)| format!("{number} {text}")).collect();
        prop_assert_eq!(cells(&read("x.csv", text, &ReadOptions::frame())?.block), expected.join("; "));
    }
}

#[test]
fn a_huge_claim_is_refused_before_anything_is_allocated() {
    let error = read_within_means(b"1 60000000 1\n", true).unwrap_err();
    assert!(
        matches!(error.problem(), Problem::TooLarge { .. }),
        "{error}"
    );
    let wide_then_short = format!("{}1\n{}", "1,".repeat(20_000), "1\n".repeat(20_000));
    for bytes in [
        npy("'<f8'", false, "(4000000000, 4000000000)", &[]),
        npy("'<f8'", false, "(4000000000000, 0)", &[]),
        npy(&"(".repeat(2000), false, "(1,)", &[]),
        b"\x93NUMPY\x02\x00\xff\xff\xff\xff{}".to_vec(),
        format!("{MARKET}4000000000 4000000000 1\n1 1 1\n").into(),
        format!("{MARKET}2 2 4000000000\n1 1 1\n").into(),
        b"%%MatrixMarket matrix array real general\n4000000 4000000\n1\n".to_vec(),
        b"4000000000 1 1\n".to_vec(),
        b"1 4000000000:1\n".to_vec(),
        wide_then_short.into(),
    ] {
        let error = read_within_means(&bytes, false).unwrap_err();
        assert!(!matches!(error.problem(), Problem::Memory(_)), "{error}");
    }
}

#[test]
fn unpacking_stops_at_the_memory_limit() {
    let bomb = gzip(&[b'0'; 1 << 20]).repeat(200);
    assert!(matches!(
        read_within_means(&bomb, false).unwrap_err().problem(),
        Problem::Memory(_)
    ));
}
