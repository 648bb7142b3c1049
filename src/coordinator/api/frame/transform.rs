//! Feature encoding: one dictionary for all sites, which each applies to its own records.

use super::spec::{Binning, Fill, Method, Treatment};
use super::statistics::{even_edges, peek_all};
use super::{Frame, TransformSpec, align};
use crate::coordinator::{Error, Matrix, Result};
use crate::matrix::{ColumnKind, Text};
use crate::ops::{Code, Coding, FrameOp, Number, ShapeError};

impl Frame {
    /// The matrix that `codings` make of its columns. It stays at the sites, and is sparse if it is
    /// mostly zeros.
    pub fn encode(&self, codings: &[Coding]) -> Result<Matrix> {
        let numeric = codings
            .iter()
            .filter(|coding| matches!(coding.code, Code::Value | Code::Bins(_)));
        self.expect_numbers(numeric.map(|coding| coding.source))?;
        let encode = |(run, strip, first): (&[Coding], Matrix, usize)| {
            let shifted = run.iter().map(|coding| Coding {
                source: coding.source - first,
                ..coding.clone()
            });
            strip.with_frame_op(FrameOp::Encode(shifted.collect()))
        };
        let strips = self
            .cells
            .strips(codings, |coding| coding.source)?
            .into_iter()
            .map(encode);
        self.cells.side_by_side(strips.collect::<Result<_>>()?)
    }

    /// Learns levels, bins and imputed values from all sites' records, and encodes them. Returns
    /// the matrix, and a local frame of metadata for [`Self::transform_apply`] and
    /// [`Matrix::transform_decode`].
    pub fn transform_encode(&self, spec: &TransformSpec) -> Result<(Matrix, Self)> {
        let treatments = spec.treatments(&self.names)?;
        let codings = self.learn(&treatments)?;
        Ok((
            self.without_omitted(&treatments)?.encode(&codings)?,
            self.meta_of(&codings)?,
        ))
    }

    /// Encodes it as the frame that `meta` was learnt from. A level that was not seen then is NaN,
    /// or no dummy column.
    pub fn transform_apply(&self, spec: &TransformSpec, meta: &Self) -> Result<Matrix> {
        if self.shape().cols != meta.shape().cols {
            let needs = "a frame with as many columns as its metadata";
            return Err(
                ShapeError::new("transformapply", needs, &[self.shape(), meta.shape()]).into(),
            );
        }
        if let (true, Err(mismatch)) = (
            self.is_named() && meta.is_named(),
            align::order(&self.names, &meta.names),
        ) {
            let (align::Mismatch::Lacks(name)
            | align::Mismatch::Adds(name)
            | align::Mismatch::Repeats(name)) = mismatch;
            return Err(Error::value(format!(
                "the frame and its metadata do not both have one column {name:?}"
            )));
        }
        let frame = self.in_order_of(&meta.names)?;
        let treatments = spec.treatments(if frame.is_named() {
            &frame.names
        } else {
            &meta.names
        })?;
        frame
            .without_omitted(&treatments)?
            .encode(&meta.codings(&treatments)?)
    }

    fn without_omitted(&self, treatments: &[Treatment]) -> Result<Self> {
        self.complete(
            &(0..treatments.len())
                .filter(|&col| treatments[col].omit)
                .collect::<Vec<_>>(),
        )
    }

    fn learn(&self, treatments: &[Treatment]) -> Result<Vec<Coding>> {
        let has_levels = |&col: &usize| {
            treatments[col].method == Method::Recode || treatments[col].fill == Some(Fill::Mode)
        };
        let leveled: Vec<usize> = (0..treatments.len()).filter(has_levels).collect();
        let mut levels = vec![Vec::new(); treatments.len()];
        leveled
            .iter()
            .zip(self.levels(&leveled)?)
            .for_each(|(&col, found)| levels[col] = found);

        // Each column asks for up to two lists of numbers, and all are fetched together.
        let mut questions = Vec::new();
        for (col, treatment) in treatments.iter().enumerate() {
            questions.push(match treatment.fill {
                Some(Fill::Mean) => Some(self.mean(col)?),
                Some(Fill::Mode) => Some(self.level_sizes(col, &levels[col])?),
                _ => None,
            });
            questions.push(match treatment.method {
                Method::Bin(Binning::Width, _) => Some(self.range(col)?),
                Method::Bin(Binning::Height, bins) => Some(self.quantile_edges(col, bins)?),
                _ => None,
            });
        }
        let mut numbers = peek_all(&questions.iter().flatten().cloned().collect::<Vec<_>>())?
            .unwrap_or_default()
            .into_iter();
        let mut answers = questions.iter().map(|question| {
            let len = question
                .as_ref()
                .map_or(0, |question| question.shape().rows);
            // A plan has no numbers, and any will do for it.
            (0..len)
                .map(|_| numbers.next().unwrap_or(0.0))
                .collect::<Vec<f64>>()
        });
        let coding = |(col, levels)| {
            let (for_fill, for_bins) = (
                answers.next().unwrap_or_default(),
                answers.next().unwrap_or_default(),
            );
            self.coding(col, &treatments[col], levels, &for_fill, &for_bins)
        };
        levels.into_iter().enumerate().map(coding).collect()
    }

    fn coding(
        &self,
        col: usize,
        treatment: &Treatment,
        mut levels: Vec<String>,
        for_fill: &[f64],
        for_bins: &[f64],
    ) -> Result<Coding> {
        if !for_fill
            .iter()
            .chain(for_bins)
            .all(|number| number.is_finite())
        {
            return Err(self.valueless(col));
        }
        let fill = match &treatment.fill {
            None => None,
            Some(Fill::Mean) => Some(Text::label(for_fill[0])),
            // Of equally common levels, the first.
            Some(Fill::Mode) => {
                let commonest = levels
                    .iter()
                    .zip(for_fill)
                    .rev()
                    .max_by(|a, b| a.1.total_cmp(b.1));
                Some(commonest.ok_or_else(|| self.valueless(col))?.0.clone())
            }
            Some(Fill::Constant(value)) => match Text::number(value) {
                Some(number) if self.kinds[col] == ColumnKind::Numbers => Some(Text::label(number)),
                None if matches!(treatment.method, Method::Keep | Method::Bin(..)) => {
                    return Err(Error::value(format!(
                        "column {:?} needs a number to impute, but got {value:?}",
                        self.names[col]
                    )));
                }
                _ => Some(value.clone()),
            },
        };
        let code = match treatment.method {
            Method::Keep => Code::Value,
            Method::Recode => {
                levels.extend(fill.clone());
                self.sort_levels(col, &mut levels);
                Code::Levels(levels)
            }
            Method::Bin(Binning::Width, bins) => {
                Code::Bins(even_edges(for_bins[0], for_bins[1], bins))
            }
            Method::Bin(Binning::Height, _) => {
                Code::Bins(for_bins.iter().copied().map(Number).collect())
            }
            Method::Hash(buckets) => Code::Hash(buckets),
        };
        Ok(Coding {
            source: col,
            fill,
            code,
            one_hot: treatment.one_hot,
        })
    }
}

impl Matrix {
    /// The frame that an encoded matrix stands for. A bin becomes its midpoint, and a hash stays a
    /// number.
    pub fn transform_decode(&self, spec: &TransformSpec, meta: &Frame) -> Result<Frame> {
        let codings = meta.codings(&spec.treatments(&meta.names)?)?;
        let kind = |coding: &Coding| {
            if coding.code.values().is_none() {
                ColumnKind::Text
            } else {
                ColumnKind::Numbers
            }
        };
        let kinds = codings.iter().map(kind).collect();
        Frame::new(
            self.with_frame_op(FrameOp::Decode(codings.into()))?,
            Some(meta.names.to_vec()),
            Some(kinds),
        )
    }
}
