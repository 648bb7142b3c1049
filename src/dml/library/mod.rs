//! Functions that ship with fedmat beyond the language's own: those written in DML, and the natives
//! they stand on.

mod natives;
pub mod report;

pub use natives::NATIVES;

macro_rules! sources {
    ($($file:literal: $($name:literal)*;)*) => { &[$($(($name, include_str!($file)),)*)*] };
}

/// A function's name, and the text of a file that defines it as `NAME`, `m_NAME`, `f_NAME` or
/// `s_NAME`. A file is parsed only when a script uses it, and several names may share one. Those in
/// `common/` are only imported.
pub const SOURCES: &[(&str, &str)] = sources! {
    "lm.dml": "lm" "lmDS" "lmCG" "lmPredict";
    "glm.dml": "glm" "glmPredict";
    "multiLogReg.dml": "multiLogReg" "multiLogRegPredict";
    "svm.dml": "l2svm" "l2svmPredict" "msvm" "msvmPredict";
    "kmeans.dml": "kmeans" "kmeansPredict";
    "prepare.dml": "pca" "pcaTransform" "pcaInverse" "scale" "scaleApply" "cor" "split";
    "glmTable.dml": "glmTable";
    "coxTable.dml": "coxTable";
    "noisyGlmTable.dml": "noisyGlmTable";
    "common/descent.dml": "common/descent";
    "common/design.dml": "common/design";
    "common/family.dml": "common/family";
    "common/least_squares.dml": "common/least_squares";
    "common/scoring.dml": "common/scoring";
    "common/table.dml": "common/table";
};
