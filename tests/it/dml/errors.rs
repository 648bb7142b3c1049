//! Error messages, and the limits that keep a script from overflowing the stack.

use std::fs;

use fedmat::dml::{ErrorKind, Script};
use ndarray::Array2;

use super::{builder, folder, local, printed};

/// `tests/dml/errors.dml` holds scripts that must fail, with a blank line between one and the next.
#[test]
fn messages_name_the_cause_and_mark_its_place() {
    let records = Array2::from_shape_fn((20, 2), |(row, col)| (row * row + col) as f64);
    let session = builder().dataset("clinic", "X", records).build().unwrap();
    let scripts = fs::read_to_string(folder("errors.dml")).unwrap();
    let messages: Vec<String> = scripts
        .split("\n\n")
        .map(|text| printed(&session, text).expect_err(text).to_string())
        .collect();
    insta::assert_snapshot!(messages.join("\n\n"));
}

#[test]
fn a_missing_function_is_named_before_anything_runs() {
    let error = Script::parse("print(1)\nif (FALSE) x = conv2d(1)")
        .err()
        .unwrap();
    assert!(matches!(error.kind(), ErrorKind::Unsupported(name) if name == "conv2d"));
    assert_eq!(error.location(), Some(("<script>", 2)));
}

#[test]
fn deep_nesting_is_refused() {
    let session = local();
    let nested = |open: &str, inner: &str, close: &str| {
        format!("{}{inner}{}", open.repeat(50_000), close.repeat(50_000))
    };
    let scripts = [
        format!("x = {}", nested("(", "1", ")")),
        format!("x = {}", nested("-", "1", "")),
        format!("x = {}", nested("2 ^ ", "1", "")),
        format!("x = {}", nested("abs(", "1", ")")),
        format!("x = 1; x = {}", nested("x[", "1", "]")),
        nested("if (TRUE) {", "", "}"),
        nested("while (TRUE) ", "x = 1", ""),
        "l = list(); for (i in 1:1000000) l = list(l)".to_owned(),
        "f = function(Int n) return (Int m) { m = f(n + 1) }; print(f(1))".to_owned(),
        "f = function(Int n) return (Matrix[Double] m) { m = eval('f', n) }; m = f(1)".to_owned(),
        format!(
            "f = function(Int n) return (Int m) {{ m = {}f(n){} }}; print(f(1))",
            "abs(".repeat(190),
            ")".repeat(190)
        ),
    ];
    for text in scripts {
        let error = printed(&session, &text).unwrap_err();
        assert!(
            matches!(error.kind(), ErrorKind::Limit { .. }),
            "{}: {}",
            &text[..30],
            error.kind()
        );
    }
}

#[test]
fn long_flat_scripts_are_not_nesting() {
    let sum = vec!["1"; 20_000].join(" + ");
    let ladder: String = (0..5_000)
        .map(|case| format!("if (x == {case}) print({case}) else "))
        .collect();
    let count = "f = function(Int n) return (Int m) { if (n == 0) m = 0 else m = 1 + f(n - 1) }; print(f(4000))";
    assert_eq!(
        printed(&local(), &format!("x = {sum}; {ladder} print(x); {count}")).unwrap(),
        "20000\n4000\n"
    );
}
