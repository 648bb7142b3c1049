//! SystemDS's JSON description of how to encode a frame.

use std::str::FromStr;

use serde::Deserialize;

use super::align::position;
use crate::coordinator::{Error, Result};
use crate::io::from_lax_json;
use crate::matrix::Text;

const MAX_BINS: usize = 1 << 20;

/// How [`Frame::transform_encode`](super::Frame::transform_encode) is to turn each column into
/// numbers.
///
/// It is JSON, in which words need no quotes. Columns go by name, or by number from 1.
///
/// ```
/// let spec: fedmat::coordinator::TransformSpec =
///     "{recode: [site], dummycode: [sex, age], bin: [{name: age, method: equi-width, numbins: 5}]}".parse()?;
/// # Ok::<(), fedmat::coordinator::Error>(())
/// ```
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct TransformSpec {
    ids: bool,
    recode: Vec<Word>,
    dummycode: Vec<Word>,
    hash: Vec<Word>,
    #[serde(rename = "K")]
    buckets: Option<u32>,
    bin: Vec<Bin>,
    impute: Vec<Impute>,
    omit: Vec<Word>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(untagged, expecting = "a name or a number")]
enum Word {
    Number(f64),
    Text(String),
    Truth(bool),
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
struct Bin {
    #[serde(alias = "name")]
    id: Word,
    #[serde(default)]
    method: Binning,
    numbins: usize,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
pub(super) enum Binning {
    #[default]
    #[serde(rename = "equi-width", alias = "EQUI-WIDTH")]
    Width,
    #[serde(
        rename = "equi-height",
        alias = "EQUI-HEIGHT",
        alias = "equi-height-approx"
    )]
    Height,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
struct Impute {
    #[serde(alias = "name")]
    id: Word,
    method: Imputing,
    value: Option<Word>,
}

#[derive(Clone, Copy, Debug, Deserialize)]
enum Imputing {
    #[serde(rename = "global_mean", alias = "mean")]
    Mean,
    #[serde(rename = "global_mode", alias = "mode")]
    Mode,
    #[serde(rename = "constant")]
    Constant,
}

/// What a spec asks for one column.
#[derive(Clone, Default)]
pub(super) struct Treatment {
    pub method: Method,
    pub one_hot: bool,
    pub fill: Option<Fill>,
    /// Whether records that lack a value here are left out.
    pub omit: bool,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum Method {
    #[default]
    Keep,
    Recode,
    Bin(Binning, usize),
    Hash(u32),
}

#[derive(Clone, PartialEq)]
pub(super) enum Fill {
    Mean,
    Mode,
    Constant(String),
}

fn invalid(cause: impl std::fmt::Display) -> Error {
    Error::value(format!("the transform spec is not valid: {cause}"))
}

impl FromStr for TransformSpec {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        from_lax_json(text).map_err(invalid)
    }
}

impl Word {
    fn label(&self) -> String {
        match self {
            Self::Number(number) => Text::label(*number),
            Self::Text(text) => crate::io::normalize(text),
            Self::Truth(truth) => truth.to_string().to_uppercase(),
        }
    }
}

impl TransformSpec {
    fn column(&self, word: &Word, names: &[String]) -> Result<usize> {
        match *word {
            Word::Number(id) if self.ids || position(names, &word.label()).is_err() => {
                let exists = id.fract() == 0.0 && (1.0..=names.len() as f64).contains(&id);
                exists.then(|| id as usize - 1).ok_or_else(|| {
                    invalid(format!("there is no column {id} among {}", names.len()))
                })
            }
            _ => position(names, &word.label()).map_err(invalid),
        }
    }

    /// What to do with each of the columns called `names`.
    pub(super) fn treatments(&self, names: &[String]) -> Result<Vec<Treatment>> {
        let mut treatments = vec![Treatment::default(); names.len()];
        let buckets = || {
            self.buckets
                .filter(|&buckets| buckets > 0)
                .ok_or_else(|| invalid("`hash` needs `K`, the number of buckets"))
        };
        let bins = |bin: &Bin| match bin.numbins {
            1..=MAX_BINS => Ok(Method::Bin(bin.method, bin.numbins)),
            _ => Err(invalid(format!("`numbins` must be from 1 to {MAX_BINS}"))),
        };
        let methods = (self.recode.iter().map(|word| (word, Ok(Method::Recode))))
            .chain(
                self.hash
                    .iter()
                    .map(|word| (word, buckets().map(Method::Hash))),
            )
            .chain(self.bin.iter().map(|bin| (&bin.id, bins(bin))));
        for (word, method) in methods {
            let (col, method) = (self.column(word, names)?, method?);
            if ![Method::Keep, method]
                .contains(&std::mem::replace(&mut treatments[col].method, method))
            {
                return Err(invalid(format!(
                    "column {:?} can have only one of `recode`, `hash` and `bin`",
                    names[col]
                )));
            }
        }
        for word in &self.dummycode {
            let treatment = &mut treatments[self.column(word, names)?];
            treatment.one_hot = true;
            if treatment.method == Method::Keep {
                treatment.method = Method::Recode;
            }
        }
        for Impute { id, method, value } in &self.impute {
            treatments[self.column(id, names)?].fill = Some(match (method, value) {
                (Imputing::Mean, _) => Fill::Mean,
                (Imputing::Mode, _) => Fill::Mode,
                (Imputing::Constant, Some(value)) => Fill::Constant(value.label()),
                (Imputing::Constant, None) => {
                    return Err(invalid("the method `constant` needs a `value`"));
                }
            });
        }
        for word in &self.omit {
            treatments[self.column(word, names)?].omit = true;
        }
        Ok(treatments)
    }
}
